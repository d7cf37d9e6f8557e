// Reads Paddle's .pdparams, and any other bare pickle of NumPy arrays.

#include <algorithm>
#include <map>

#include "core/derived_tensors.h"
#include "core/fail.h"
#include "core/text/pattern.h"
#include "core/text/text.h"
#include "formats/paddle/paddle.h"
#include "formats/pickle/checkpoint.h"
#include "formats/pickle/ndarray.h"

namespace weightcast::paddle {
namespace {

using namespace pickle;

constexpr std::string_view split_tensors_key = "UnpackBigParamInfor@@";

class Reader {
 public:
  explicit Reader(const Input& input) : input_(input), pickle_(parse(input.bytes)) {}

  Model read() {
    if (pickle_.end < input_.bytes->size()) {
      input_.context.warn(fmt::format("ignored {} after the pickle",
                                      counted(input_.bytes->size() - pickle_.end, "byte")));
    }
    Tree tree = flatten(pickle_, {.tensor = [&](const Item& item) { return tensor_in(item); }});
    std::erase_if(tree.values, [](const Tree::ValueLeaf& leaf) {
      return leaf.path.name.find("@@") != std::string::npos;
    });
    if (!input_.options.raw) join_split_tensors(tree);
    note_internal_names(tree);

    const Model stored = assemble(pickle_, tree, input_.options);
    Model model = stored.without_tensors();
    for (NamedTensor entry : stored.tensors()) {
      const auto internal = internal_names_.find(&entry.tensor.source());
      if (internal != internal_names_.end()) {
        entry.is_linear = is_linear_by_internal_name(internal->second);
      }
      model.add(std::move(entry));
    }
    // Without internal names, only the extension tells a file that ppdiffusers wrote from any other
    // pickle of arrays.
    const bool is_named_paddle = input_.file_name.find(".pd") != std::string::npos;
    if (!is_named_paddle && internal_names_.empty()) model.origin.format = "pickle";
    return model;
  }

 private:
  std::optional<Tensor> tensor_in(const Item& item) {
    // Outside a flat state dict, a tensor is tuple((its internal name, an array)).
    if (const auto* arguments = call_to(item, "builtins.tuple", 0);
        arguments != nullptr && arguments->size() == 1) {
      const Node* pair = as(arguments->front(), Type::tuple);
      if (pair == nullptr || pair->items.size() != 2 || !is_text(pair->items[0])) {
        return std::nullopt;
      }
      std::optional<Tensor> tensor = numpy_array(pickle_, pair->items[1]);
      if (tensor) internal_names_.emplace(&tensor->source(), pickle_.text(pair->items[0]));
      return tensor;
    }
    // A LoDTensor is eval("data", {"data": an array}). Only the pattern is matched.
    if (const auto* arguments = call_to(item, "builtins.eval", 0);
        arguments != nullptr && arguments->size() == 2) {
      if (!is_text(arguments->front()) || pickle_.text(arguments->front()) != "data") {
        return std::nullopt;
      }
      return numpy_array(pickle_, entry(pickle_, arguments->back(), "data"));
    }
    if (const Node* call = as(item, Type::call);
        call != nullptr && global_name(call->head).starts_with("torch._")) {
      fail<UnsupportedError>(
          "it is a PyTorch tensor that torch.save did not write; load it, and save it with that");
    }
    return numpy_array(pickle_, item);
  }

  /// Protocols 2 and 3 cannot hold a huge array, so Paddle flattens it and cuts it up.
  void join_split_tensors(Tree& tree) const {
    const auto records = entries_of(pickle_, entry(pickle_, pickle_.root, split_tensors_key));
    if (records.empty()) return;
    std::map<std::string, Tensor> unjoined;
    for (const Tree::TensorLeaf& leaf : tree.tensors) unjoined.emplace(leaf.path.name, leaf.tensor);
    std::vector<Tree::TensorLeaf> wholes;
    for (const auto& [name, record] : records) {
      const auto join = [&, &record = record] {
        std::vector<Tensor> parts;
        for (const Item& key : items_of(entry(pickle_, record, "slices"), 1, "its slices")) {
          const std::string part = pickle_.text(key);
          const auto slice = unjoined.extract(part);
          if (slice.empty()) fail<FormatError>("its slice {} is missing", quote(part));
          parts.push_back(slice.mapped());
        }
        return concatenated(std::move(parts),
                            sizes_of(entry(pickle_, record, "OriginShape"), "its shape"));
      };
      Tensor whole = located(tensor_label(name), join);
      wholes.push_back({{name, {}}, std::move(whole), true});
    }
    std::erase_if(tree.tensors,
                  [&](const auto& leaf) { return !unjoined.contains(leaf.path.name); });
    tree.tensors.insert(tree.tensors.end(), wholes.begin(), wholes.end());
  }

  void note_internal_names(const Tree& tree) {
    const auto entries = entries_of(pickle_, entry(pickle_, pickle_.root, internal_names_key));
    const std::map<std::string, Item> table(entries.begin(), entries.end());
    for (const Tree::TensorLeaf& leaf : tree.tensors) {
      const auto found = table.find(leaf.path.name);
      if (found != table.end()) {
        internal_names_.emplace(&leaf.tensor.source(), pickle_.text(found->second));
      }
    }
  }

  const Input& input_;
  Pickle pickle_;
  std::map<const TensorSource*, std::string> internal_names_;
};

}  // namespace

bool recognises_pdparams(std::string_view head) {
  // Protocols 0 and 1 have no header, but a dict starts in one of these ways.
  static const Pattern start(
      R"(^(\x80[\x02-\x05]|\(dp\d|\}q[\x00\x01]|ccollections\nOrderedDict\n))");
  return start.found_in(head);
}

Model read_pdparams(const Input& input) { return Reader(input).read(); }

std::optional<bool> is_linear_by_internal_name(std::string_view name) {
  static const Pattern linear(R"((linear|(^|[@/_])fc)(_\d+)?\.w_\d+)");
  static const Pattern other(R"((embedding|create_parameter)_\d+\.w_\d+)");
  if (linear.found_in(name)) return true;
  if (other.found_in(name)) return false;
  return std::nullopt;
}

}  // namespace weightcast::paddle
