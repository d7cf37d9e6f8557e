#include "formats/pickle/tree.h"

#include <algorithm>
#include <unordered_map>

#include "core/derived_tensors.h"
#include "core/fail.h"
#include "core/limits.h"
#include "core/text/text.h"
#include "formats/pickle/ndarray.h"

namespace weightcast::pickle {
namespace {

constexpr std::size_t max_depth = 200;
constexpr std::uint64_t longest_key = 65536;
constexpr std::uint64_t longest_value = std::uint64_t{1} << 20;

/// Shared references let a small pickle unfold into a huge tree. Each step is charged about the
/// bytes that it may allocate, against an allowance that grows with the pickle.
constexpr std::uint64_t base_allowance = std::uint64_t{64} << 20;
constexpr std::uint64_t allowance_per_byte = 64;
constexpr std::uint64_t step_cost = 256;

bool is_ordered_dict(const Node& node) {
  return global_name(node.head) == "collections.OrderedDict";
}

std::optional<Value> scalar_value(const Pickle& pickle, const Item& item) {
  if (const auto* flag = std::get_if<bool>(&item)) return *flag;
  if (const auto* integer = std::get_if<std::int64_t>(&item)) return *integer;
  if (const auto* real = std::get_if<double>(&item)) return *real;
  if (!is_text(item)) return numpy_scalar(pickle, item);
  const Node& node = *std::get<Node*>(item);
  if (node.length > longest_value) return std::nullopt;
  std::string text = pickle.text(item);
  if (node.type == Type::bytes && !is_utf8(text)) return std::nullopt;
  return text;
}

template <typename T>
std::optional<Value> list_of(const std::vector<Item>& items) {
  std::vector<T> list;
  for (const Item& item : items) {
    if (const auto* held = std::get_if<T>(&item)) {
      list.push_back(*held);
    } else if (std::same_as<T, double> && std::holds_alternative<std::int64_t>(item)) {
      list.push_back(static_cast<T>(std::get<std::int64_t>(item)));
    } else {
      return std::nullopt;
    }
  }
  return list;
}

/// Long strings are left to be visited, and charged, one by one.
std::optional<Value> list_of_names(const std::vector<Item>& items) {
  std::vector<std::string> list;
  for (const Item& item : items) {
    if (!is_text(item) || std::get<Node*>(item)->length > 0) return std::nullopt;
    list.push_back(std::get<Node*>(item)->text);
  }
  return list;
}

std::string key_text(const Pickle& pickle, const Item& key, std::size_t position) {
  if (is_text(key)) {
    if (std::get<Node*>(key)->length > longest_key) {
      fail<FormatError>("impossible size: a key is too long");
    }
    return pickle.text(key);
  }
  if (!global_name(key).empty()) return std::string(global_name(key));
  const std::optional<Value> value = plain_value(pickle, key);
  return value ? to_text(*value) : std::to_string(position);
}

class Flattener {
 public:
  Flattener(const Pickle& pickle, const Vocabulary& vocabulary)
      : pickle_(pickle),
        vocabulary_(vocabulary),
        allowance_(base_allowance + allowance_per_byte * pickle.structure_bytes) {}

  Tree run() {
    visit(pickle_.root, {});
    return std::move(tree_);
  }

 private:
  struct Place {
    bool in_module = false;
    bool in_state_dict = true;
    /// Plain values are settings worth keeping, and not the innards of some object.
    bool wants_values = true;
    bool is_root = true;
  };

  void charge(std::uint64_t cost) {
    if (cost > allowance_) {
      fail<FormatError>(
          "impossible size: the pickle's shared objects unfold into too large a tree");
    }
    allowance_ -= cost;
  }

  std::optional<Tensor> tensor_at(Node* node) {
    if (node->type != Type::call && node->type != Type::persistent) return std::nullopt;
    if (const auto found = tensors_.find(node); found != tensors_.end()) return found->second;
    std::optional<Tensor> tensor = located(tensor_label(path_.name), [&] {
      try {
        return vocabulary_.tensor(node);
      } catch (const UnsupportedError& error) {
        return std::optional(unreadable(DType::U8, {0}, error.what()));
      }
    });
    if (tensor) tensors_.emplace(node, *tensor);
    return tensor;
  }

  void visit(const Item& item, Place place) {
    charge(step_cost + path_.name.size());
    Node* const* node = std::get_if<Node*>(&item);
    if (node != nullptr) {
      charge(std::min((*node)->length, longest_value) + (*node)->text.size() +
             64 * (*node)->items.size());
      if (std::optional<Tensor> tensor = tensor_at(*node)) {
        limits::check(tree_.tensors.size() + 1, limits::tensors, "tensor");
        return tree_.tensors.push_back({path_, *std::move(tensor), place.in_state_dict});
      }
    }
    if (std::optional<Value> value = plain_value(pickle_, item)) {
      if (place.wants_values) tree_.values.push_back({path_, *std::move(value)});
      return;
    }
    if (node == nullptr || std::ranges::count(ancestors_, *node) > 0) return;
    limits::check(ancestors_.size() + 1, max_depth, "nested object");
    ancestors_.push_back(*node);
    visit_children(*node, place);
    ancestors_.pop_back();
  }

  void visit_children(Node* node, Place place) {
    if (node->type == Type::call && vocabulary_.wrapped) {
      if (const std::optional<Item> inner = vocabulary_.wrapped(*node)) return visit(*inner, place);
    }
    if (node->type == Type::call && vocabulary_.members) {
      if (const auto members = vocabulary_.members(*node)) {
        for (const Member& member : *members) {
          descend(member.name, member.item, place,
                  {true, place.in_state_dict && member.in_state_dict, false});
        }
        return;
      }
    }
    for (const auto& [key, value] : entries_of(pickle_, node)) descend(key, value, place, place);
    for (std::size_t i = 0; i < node->items.size(); ++i) {
      descend(std::to_string(i), node->items[i], place, place);
    }
    // An OrderedDict's attributes are bookkeeping, and its arguments were its entries.
    if (node->type != Type::call || is_ordered_dict(*node)) return;
    Place innards = place;
    innards.wants_values = false;
    visit(node->arguments, innards);
    const Node* pair = as(node->state, Type::tuple);
    if (pair != nullptr && pair->items.size() == 2 && as(pair->items[1], Type::dict) != nullptr) {
      for (const Item& attributes : pair->items) {
        visit(attributes, place);  // A __dict__, then slots.
      }
    } else {
      visit(node->state, as(node->state, Type::dict) != nullptr ? place : innards);
    }
  }

  void descend(std::string_view key, const Item& item, Place from, Place to) {
    const std::size_t length = path_.name.size();
    const std::size_t levels = path_.levels.size();
    if (!from.is_root) path_.name += '.';
    if (!from.is_root && !from.in_module) path_.levels.push_back(path_.name.size());
    path_.name += key;
    to.is_root = false;
    visit(item, to);
    path_.name.resize(length);
    path_.levels.resize(levels);
  }

  const Pickle& pickle_;
  const Vocabulary& vocabulary_;
  std::uint64_t allowance_;
  Path path_;
  std::vector<const Node*> ancestors_;
  /// One handle for each node, so that tensors reached by several paths are tied.
  std::unordered_map<const Node*, Tensor> tensors_;
  Tree tree_;
};

}  // namespace

Tree flatten(const Pickle& pickle, const Vocabulary& vocabulary) {
  return Flattener(pickle, vocabulary).run();
}

std::vector<std::pair<std::string, Item>> entries_of(const Pickle& pickle, const Item& item) {
  std::vector<std::pair<std::string, Item>> entries;
  Node* const* node = std::get_if<Node*>(&item);
  if (node == nullptr) return entries;
  const auto add = [&](const Item& key, const Item& value) {
    entries.emplace_back(key_text(pickle, key, entries.size()), value);
  };
  if (is_ordered_dict(**node)) {
    // Python 2 passed the entries as a list of pairs.
    for (const Item& pairs : items_of((*node)->arguments, 0, "OrderedDict's arguments")) {
      for (const Item& pair : items_of(pairs, 0, "OrderedDict's entries")) {
        const std::vector<Item>& both = items_of(pair, 2, "an entry");
        add(both[0], both[1]);
      }
    }
  }
  for (const auto& [key, value] : (*node)->entries) add(key, value);
  return entries;
}

Item entry(const Pickle& pickle, const Item& dict, std::string_view key) {
  for (const auto& [name, value] : entries_of(pickle, dict)) {
    if (name == key) return value;
  }
  return {};
}

std::optional<Value> plain_value(const Pickle& pickle, const Item& item) {
  const Node* list = as(item, Type::list);
  if (list == nullptr) list = as(item, Type::tuple);
  if (list == nullptr) return scalar_value(pickle, item);
  for (const auto read : {list_of<std::int64_t>, list_of<double>, list_of<bool>, list_of_names}) {
    if (std::optional<Value> value = read(list->items)) {
      return list->items.empty() ? std::nullopt : value;
    }
  }
  return std::nullopt;
}

}  // namespace weightcast::pickle
