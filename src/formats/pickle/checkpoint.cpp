#include "formats/pickle/checkpoint.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "core/fail.h"
#include "core/text/pattern.h"
#include "core/text/text.h"

namespace weightcast::pickle {
namespace {

/// Keys under which scripts keep the weights, most trusted first.
constexpr std::array wrappers{"state_dict", "model_state_dict", "model_state",
                              "model",      "module",           "params",
                              "net",        "network",          "weights"};
constexpr std::array ema_wrappers{"params_ema",
                                  "state_dict_ema",
                                  "ema_state_dict",
                                  "ema_model_state_dict",
                                  "model_ema",
                                  "ema_model",
                                  "ema"};

/// What DataParallel and torch.compile put in front of every name.
constexpr std::array<std::string_view, 2> wrapper_prefixes{"module.", "_orig_mod."};

/// The first container below `root` on a path, with its dot; empty for a direct entry.
std::string_view container_in(const Path& path, std::string_view root) {
  const auto level = std::ranges::upper_bound(path.levels, root.size());
  if (level == path.levels.end()) return {};
  return std::string_view(path.name).substr(root.size(), *level - root.size());
}

/// Tells the state of a training run from the model, by the names of containers and by the shape
/// that every PyTorch optimizer's state has.
class TrainingState {
 public:
  TrainingState(const Tree& tree, std::size_t root_length) : root_length_(root_length) {
    for (const Tree::ValueLeaf& leaf : tree.values) {
      const std::size_t at = leaf.path.name.find("param_groups.0.");
      if (at != std::string::npos && at > root_length) {
        optimizers_.insert(leaf.path.name.substr(0, at));
      }
    }
  }

  bool includes(const Path& path) const {
    static const Pattern container(
        R"(^((\w+_)?optim(izers?)?(_\w+|[A-Z]\w*)?|opt(_state\w*)?|\w*schedulers?(_state\w*)?)"
        R"(|(grad_|amp_|loss_)?scaler(_state\w*)?|\w*(rng|random)_states?|callbacks|loops)"
        R"(|param_groups|master_weights)\.$)");
    static const Pattern entry(R"(^(\w*(rng|random)_states?|n_averaged)$)");
    const std::string_view name = path.name;
    std::size_t start = 0;
    for (const std::size_t end : path.levels) {
      if (end > root_length_ && (optimizers_.contains(name.substr(0, end)) ||
                                 container.found_in(name.substr(start, end - start)))) {
        return true;
      }
      start = end;
    }
    return entry.found_in(name.substr(start));
  }

 private:
  std::size_t root_length_;  // What the user asked for by name is never left out.
  std::set<std::string, std::less<>> optimizers_;
};

bool is_inside(const Path& path, std::string_view root) {
  return root.empty() ||
         (path.name.starts_with(root) && std::ranges::binary_search(path.levels, root.size()));
}

/// The dotted prefix of the weights. `took_ema` tells whether an EMA wrapper is on it.
std::string choose_root(const Tree& tree, bool wants_ema, bool& took_ema) {
  std::vector<std::string_view> order(wrappers.begin(), wrappers.end());
  order.insert(wants_ema ? order.begin() : order.end(), ema_wrappers.begin(), ema_wrappers.end());
  std::string root;
  while (true) {
    std::set<std::string_view> containers;
    bool has_direct_weights = false;
    for (const Tree::TensorLeaf& leaf : tree.tensors) {
      if (!is_inside(leaf.path, root)) continue;
      const std::string_view container = container_in(leaf.path, root);
      containers.insert(container.substr(0, container.size() - 1));
      has_direct_weights |=
          container.empty() && leaf.path.name.find('.', root.size()) != std::string::npos;
    }
    const auto wrapper =
        std::ranges::find_if(order, [&](auto key) { return containers.contains(key); });
    // Beside entries with dotted names, a container is one more part of a state dict.
    if (wrapper == order.end() || has_direct_weights) return root;
    took_ema |= std::ranges::count(ema_wrappers, *wrapper) > 0;
    root += fmt::format("{}.", *wrapper);
  }
}

/// The deepest container on the path that the user gave, with its dot; empty if there is none.
std::string container_on(const Tree& tree, std::string_view wanted) {
  const std::string dotted = fmt::format("{}.", wanted);
  std::size_t deepest = 0;
  for (const Tree::TensorLeaf& leaf : tree.tensors) {
    for (const std::size_t level : leaf.path.levels) {
      if (dotted.starts_with(std::string_view(leaf.path.name).substr(0, level))) {
        deepest = std::max(deepest, level);
      }
    }
  }
  return dotted.substr(0, deepest);
}

std::string shared_wrapper_prefix(const std::vector<NamedTensor>& weights) {
  std::string found;
  for (bool again = !weights.empty(); again;) {
    again = false;
    for (const std::string_view prefix : wrapper_prefixes) {
      const std::string longer = found + std::string(prefix);
      if (std::ranges::all_of(weights,
                              [&](const auto& entry) { return entry.name.starts_with(longer); })) {
        found = longer;
        again = true;
      }
    }
  }
  return found;
}

/// The last two parts of a tensor's name, and its shape. A copy of the tensor, such as an EMA,
/// keeps these under any wrapper.
std::pair<std::string_view, Shape> likeness_of(const Tree::TensorLeaf& leaf) {
  const std::string_view name = leaf.path.name;
  const std::size_t layer = name.substr(0, name.rfind('.')).rfind('.');
  return {name.substr(layer + 1), leaf.tensor.shape()};
}

/// Whether there are layers beside `root` that the model may need, such as a head. Copies of the
/// root's layers do not count, nor do layers that only training uses. Nothing beside a `state_dict`
/// counts, since every loader takes that alone.
bool has_layers_beside(const Tree& tree, const std::string& root, const TrainingState& training) {
  static const Pattern for_training(
      R"((?i)(^|[._])(ema|swa|avg|averaged?|d|disc\w*|teacher|criterion|loss|lpips)[._])");
  if (root.empty() || root.starts_with("state_dict.")) return false;
  std::set<std::pair<std::string_view, Shape>> inside;
  for (const Tree::TensorLeaf& leaf : tree.tensors) {
    if (is_inside(leaf.path, root)) inside.insert(likeness_of(leaf));
  }
  return std::ranges::any_of(tree.tensors, [&](const Tree::TensorLeaf& leaf) {
    const Path& path = leaf.path;
    return !path.levels.empty() && path.name.ends_with(".weight") &&
           !inside.contains(likeness_of(leaf)) && !training.includes(path) &&
           !for_training.found_in(std::string_view(path.name).substr(0, path.levels.back()));
  });
}

void note_left_out(const std::map<std::string, std::size_t>& counts, Model& model) {
  if (counts.empty()) return;
  std::vector<std::string> places;
  std::size_t total = 0;
  for (const auto& [place, count] : counts) {
    places.push_back(place);
    total += count;
  }
  model.origin.notes.add(
      fmt::format("left out {} under {}; --root chooses another part, and --raw takes all",
                  counted(total, "tensor"), quote_some(places)));
}

void add_weights(const Tree& tree, const std::string& root, const TrainingState& training,
                 const OpenOptions& options, Model& model) {
  const bool takes_all = options.raw || options.root == "";
  std::vector<NamedTensor> weights;
  std::map<std::string, std::size_t> left_out;
  for (const auto& [path, tensor, in_state_dict] : tree.tensors) {
    if (is_inside(path, root) && in_state_dict && (takes_all || !training.includes(path))) {
      weights.push_back({path.name.substr(root.size()), tensor});
    } else {
      const bool by_name = path.levels.empty() || !in_state_dict;
      ++left_out[by_name ? path.name : path.name.substr(0, path.levels.front() - 1)];
    }
  }
  std::string prefix = takes_all ? "" : shared_wrapper_prefix(weights);
  if (options.root.value_or("").find("module") != std::string::npos) {
    prefix.clear();  // The user's --root names the prefix, so it must stay.
  }
  if (model.origin.is_ema && !weights.empty() &&
      weights.front().name.starts_with("shadow_params.")) {
    fail<UnsupportedError>(
        "its EMA weights are a list without names; apply them with EMAModel.copy_to and save the "
        "model");
  }
  for (const NamedTensor& entry : weights) {
    model.add(entry.name.substr(prefix.size()), entry.tensor);
  }

  model.origin.root = root.substr(0, root.size() - 1);
  if (!root.empty()) {
    model.origin.notes.add("took the weights under " + quote(model.origin.root));
  }
  if (!prefix.empty()) {
    model.origin.notes.add("dropped the prefix " + quote(prefix) + " from every name");
  }
  note_left_out(left_out, model);
}

}  // namespace

Model assemble(const Pickle& pickle, const Tree& tree, const OpenOptions& options) {
  Model model;
  model.origin.globals = pickle.globals;
  std::string root = options.root && !options.raw ? container_on(tree, *options.root) : "";
  const TrainingState training(tree, root.size());
  if (root.empty() && !options.raw && options.root != "") {
    root = choose_root(tree, options.ema, model.origin.is_ema);
    if (!options.root && !model.origin.is_ema && has_layers_beside(tree, root, training)) {
      root.pop_back();
      model.origin.notes.add(fmt::format(
          "kept every part, since there are layers beside {0}; --root {0} takes that alone",
          printable(root)));
      root.clear();
    }
  }
  add_weights(tree, root, training, options, model);

  for (const auto& [path, value] : tree.values) {
    if (training.includes(path)) continue;
    model.metadata.emplace(path.name.substr(is_inside(path, root) ? root.size() : 0), value);
  }
  static const Pattern quantized_layer(
      R"(^(torch\.(ao\.)?nn\..*quantized|__torch__\.torch\.classes\.(quantized|rnn)))");
  if (std::ranges::any_of(pickle.globals,
                          [](const auto& name) { return quantized_layer.found_in(name); })) {
    model.origin.notes.add(
        "quantized layers pickle themselves in their own ways, so names may differ from "
        "state_dict()'s and activation scales are missing; save the state_dict() to keep them");
  }
  if (const Node* top = as(pickle.root, Type::call)) {
    for (const auto& [key, item] :
         entries_of(pickle, entry(pickle, top->state, metadata_attribute))) {
      if (std::optional<Value> value = plain_value(pickle, item)) {
        model.metadata.emplace(key, *std::move(value));
      }
    }
  }
  return model;
}

}  // namespace weightcast::pickle
