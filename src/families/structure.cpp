#include "families/structure.h"

#include <algorithm>
#include <map>
#include <optional>

#include "core/text/pattern.h"
#include "families/extras.h"

namespace weightcast {
namespace {

/// The name of the stack that holds a tensor's block. In "mlp.0.weight" the number is that of a
/// layer, and so there is none.
std::optional<std::string_view> stack_of(std::string_view name) {
  static const Pattern block(R"(^(|.*?[./_]|block|layer)\d+\.[^.]+\.)");
  const auto groups = block.groups_in(name);
  return groups ? std::optional(groups->front()) : std::nullopt;
}

std::uint64_t shorter_side(const Tensor& tensor) {
  return tensor.shape().size() == 2 ? std::ranges::min(tensor.shape()) : 0;
}

}  // namespace

Structure::Structure(const Model& model) {
  std::map<std::string_view, std::uint64_t> weights;
  for (const NamedTensor& entry : model.tensors()) {
    const auto stack = shorter_side(entry.tensor) > 0 ? stack_of(entry.name) : std::nullopt;
    if (!stack) continue;
    width_ = std::max(width_, shorter_side(entry.tensor));
    weights[*stack] += entry.tensor.elements();
    if (weights[*stack] > weights[main_stack_]) main_stack_ = *stack;
  }
}

bool Structure::is_sensitive(const NamedTensor& entry, Role role) const {
  // A vocabulary is a large part of a language model, and each of its rows serves one token only.
  if (width_ == 0 || role == Role::token_embedding || role == Role::head || !is_weight(entry)) {
    return false;
  }
  const std::optional<std::string_view> stack = stack_of(entry.name);
  if (!stack) return true;
  static const Pattern side_module("(?i)embed|refiner|adapter|connector|router|guidance");
  const std::size_t start = stack == main_stack_ ? main_stack_.size() : 0;
  constexpr std::uint64_t narrow = 256;
  const std::uint64_t side = shorter_side(entry.tensor);
  return side_module.found_in(std::string_view(entry.name).substr(start)) ||
         (side > 0 && side < narrow && side * 8 <= width_);
}

}  // namespace weightcast
