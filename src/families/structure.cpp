#include "families/structure.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "core/text/pattern.h"
#include "families/extras.h"

namespace weightcast {
namespace {

struct BlockPlace {
  std::string_view stack;
  std::string_view number;
};

/// The block that holds a tensor. In "mlp.0.weight" the number is a layer's, so there is none.
std::optional<BlockPlace> block_of(std::string_view name) {
  static const Pattern block(R"(^(|.*?(?:[./_]|block|layer))(\d+)\.[^.]+\.)");
  const auto groups = block.groups_in(name);
  if (!groups) return std::nullopt;
  return BlockPlace{groups->front(), groups->back()};
}

std::uint64_t shorter_side(const Tensor& tensor) {
  return tensor.shape().size() == 2 ? std::ranges::min(tensor.shape()) : 0;
}

}  // namespace

Structure::Structure(const Model& model) {
  std::map<std::string_view, std::uint64_t> weights;
  std::set<std::pair<std::string_view, std::string_view>> blocks;
  for (const NamedTensor& entry : model.tensors()) {
    const auto block = shorter_side(entry.tensor) > 0 ? block_of(entry.name) : std::nullopt;
    if (!block) continue;
    has_blocks_ |= !blocks.emplace(block->stack, block->number).second;
    width_ = std::max(width_, shorter_side(entry.tensor));
    weights[block->stack] += entry.tensor.elements();
    if (weights[block->stack] > weights[main_stack_]) main_stack_ = block->stack;
  }
}

bool Structure::is_sensitive(const NamedTensor& entry, Role role) const {
  // A vocabulary is a large part of a language model, and each of its rows serves one token only.
  if (!has_blocks_ || role == Role::token_embedding || role == Role::head || !is_weight(entry)) {
    return false;
  }
  const std::optional<BlockPlace> block = block_of(entry.name);
  if (!block) return true;
  static const Pattern side_module("(?i)embed|refiner|adapter|connector|router|guidance");
  const std::size_t start = block->stack == main_stack_ ? main_stack_.size() : 0;
  constexpr std::uint64_t narrow = 256;
  const std::uint64_t side = shorter_side(entry.tensor);
  return side_module.found_in(std::string_view(entry.name).substr(start)) ||
         (side > 0 && side < narrow && side * 8 <= width_);
}

}  // namespace weightcast
