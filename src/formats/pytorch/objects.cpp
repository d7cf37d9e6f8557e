#include "formats/pytorch/objects.h"

#include <algorithm>

#include "formats/pickle/ndarray.h"

namespace weightcast::pytorch {
namespace {

using namespace pickle;

/// TorchScript tags its lists and dicts with their types.
std::optional<Item> untagged(const Node& call) {
  if (!global_name(call.head).starts_with("torch.jit._pickle.")) return std::nullopt;
  return items_of(call.arguments, 1, "a TorchScript list")[0];
}

std::set<std::string> names_in(const Pickle& pickle, Item set) {
  // Before protocol 4, a set is a call to set() with a list.
  if (const auto* arguments = call_to(set, "builtins.set", 0)) {
    set = arguments->empty() ? Item() : arguments->front();
  }
  std::set<std::string> names;
  if (const Node* list = as(set, Type::list)) {
    for (const Item& name : list->items) names.insert(pickle.text(name));
  }
  return names;
}

/// A torch.nn.Module of any class, known by its attributes.
std::optional<std::vector<Member>> eager_members(const Pickle& pickle, const Node& object) {
  if (entry(pickle, object.state, "_parameters") == Item() ||
      entry(pickle, object.state, "_modules") == Item()) {
    return std::nullopt;
  }
  const std::set<std::string> transient =
      names_in(pickle, entry(pickle, object.state, "_non_persistent_buffers_set"));
  std::vector<Member> members;
  for (const auto& [attribute, item] : entries_of(pickle, object.state)) {
    if (attribute == "_parameters" || attribute == "_buffers" || attribute == "_modules") {
      for (const auto& [name, child] : entries_of(pickle, item)) {
        members.push_back({name, child, !transient.contains(name)});
      }
    } else {
      // A quantized layer keeps its weights in plain attributes, and hands them to state_dict
      // itself.
      members.push_back({attribute, item, attribute == "_packed_params"});
    }
  }
  return members;
}

std::optional<std::vector<Member>> scripted_members(const Pickle& pickle, const Node& object,
                                                    const ScriptedWeights& weights_of) {
  constexpr std::string_view scripted = "__torch__.";
  const std::string_view class_name = global_name(object.head);
  if (!weights_of || !class_name.starts_with(scripted) || as(object.state, Type::dict) == nullptr) {
    return std::nullopt;
  }
  const std::optional<std::set<std::string>> weights = weights_of(class_name);
  std::vector<Member> members;
  for (const auto& [name, item] : entries_of(pickle, object.state)) {
    const Node* child = as(item, Type::call);
    const bool is_module = child != nullptr && global_name(child->head).starts_with(scripted);
    members.push_back({name, item, is_module || !weights || weights->contains(name)});
  }
  return members;
}

}  // namespace

Tree flatten_objects(const Pickle& pickle, TensorBuilder tensors, bool raw,
                     const ScriptedWeights& scripted_weights) {
  // Beside real tensors, NumPy arrays are a script's bookkeeping, and not part of the raw listing.
  const bool wants_arrays =
      !raw || std::ranges::count(*pickle.nodes, Type::persistent, &Node::type) == 0;
  Vocabulary vocabulary{.tensor =
                            [&](const Item& item) {
                              const std::optional<Tensor> tensor = tensors.build(item);
                              return tensor || !wants_arrays ? tensor : numpy_array(pickle, item);
                            },
                        .wrapped = untagged};
  if (!raw) {
    vocabulary.members = [&](const Node& object) {
      auto members = eager_members(pickle, object);
      return members ? members : scripted_members(pickle, object, scripted_weights);
    };
  }
  return flatten(pickle, vocabulary);
}

}  // namespace weightcast::pytorch
