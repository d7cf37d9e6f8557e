#include "families/layouts/missing_layers.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <map>
#include <set>
#include <string_view>

#include <fmt/format.h>
#include "core/text/pattern.h"
#include "core/text/text.h"

namespace weightcast {
namespace {

/// The names of a block's matrices, after the block's number.
using BlockLayers = std::set<std::string_view>;
using BlockStack = std::map<std::uint32_t, BlockLayers>;

/// Other numbered lists, such as "mlp.0" and "mlp.2", skip the modules that have no weights.
constexpr auto stack_endings =
    std::to_array<std::string_view>({"blocks.", "block.", "blk.", "layers.", "refiner."});

/// By what stands before the block's number. A tensor may lie in several, one inside the other.
std::map<std::string_view, BlockStack> block_stacks(const Model& model,
                                                    const std::vector<Part>& parts,
                                                    const Part& part) {
  std::map<std::string_view, BlockStack> stacks;
  for (const NamedTensor& entry : model.tensors()) {
    if (owner_of(entry.name, parts) != &part) continue;
    const std::string_view name = entry.name;
    const char* end = name.data() + name.size();
    for (auto dot = name.find('.', part.prefix.size()); dot != name.npos;
         dot = name.find('.', dot + 1)) {
      const std::string_view stack = name.substr(0, dot + 1);
      std::uint32_t number = 0;
      const auto [rest, error] = std::from_chars(name.data() + stack.size(), end, number);
      if (error != std::errc() || rest == end || *rest != '.' ||
          std::ranges::none_of(stack_endings, [&](auto each) { return stack.ends_with(each); })) {
        continue;
      }
      BlockLayers& layers = stacks[stack][number];
      const std::string_view layer(rest + 1, end);
      if (entry.tensor.shape().size() == 2 && layer.ends_with(".weight")) layers.insert(layer);
    }
  }
  std::erase_if(stacks, [](const auto& stack) {
    return std::ranges::all_of(stack.second, [](const auto& each) { return each.second.empty(); });
  });
  return stacks;
}

/// Whether the block has other layers of a module that cannot run without this one: any layer of a
/// feed-forward network, or an attention's q, k or v.
bool is_torn_from(const BlockLayers& block, std::string_view layer) {
  static const Pattern in_feed_forward(R"(^((?:.*?[._])?(?:ff|ffn|mlp|feed_forward)[^.]*\.))");
  static const Pattern in_attention(R"(^(.*\.)(?:to_|w)?[qkv]\.weight$)");
  auto module = in_feed_forward.groups_in(layer);
  if (!module) module = in_attention.groups_in(layer);
  if (!module) return false;
  const auto next = block.lower_bound(module->front());
  return next != block.end() && next->starts_with(module->front());
}

/// The stack has no gaps. Blocks that differ on purpose have layers of their own, or recur, or lie
/// at an end of the stack and lack a whole branch.
void find_missing_layers(std::string_view name, const BlockStack& stack, Strings& missing) {
  if (stack.size() < 2) return;
  // A short stack cannot show that a kind of block recurs.
  constexpr std::size_t long_stack = 8;
  std::map<std::string_view, std::size_t> blocks_with;
  for (const auto& [number, layers] : stack) {
    for (const std::string_view layer : layers) ++blocks_with[layer];
  }
  for (const auto& [number, layers] : stack) {
    const BlockLayers& neighbour = stack.at(number == 0 ? 1 : number - 1);
    if (!std::ranges::includes(neighbour, layers)) continue;
    const bool is_inside = stack.size() >= long_stack && number > 0 && number + 1 < stack.size();
    for (const std::string_view layer : neighbour) {
      if (!layers.contains(layer) && blocks_with[layer] + 1 == stack.size() &&
          (is_inside || is_torn_from(layers, layer))) {
        missing.push_back(fmt::format("{}{}.{}", name, number, layer));
      }
    }
  }
}

}  // namespace

Strings missing_layers(const Model& model, const std::vector<Part>& parts, const Part& part) {
  const Purpose purpose = part.family->purpose;
  Strings missing;
  // Autoencoders and adapters may count activations among their layers.
  if (purpose != Purpose::denoiser && purpose != Purpose::text) return missing;
  for (const auto& [name, stack] : block_stacks(model, parts, part)) {
    std::uint32_t number = 0;
    while (stack.contains(number)) ++number;
    if (number < stack.size()) {
      missing.push_back(fmt::format("{}{}", name, number));
    } else if (purpose == Purpose::denoiser && !part.is_relative()) {
      find_missing_layers(name, stack, missing);
    }
  }
  return missing;
}

}  // namespace weightcast
