#include "families/mix.h"

#include <algorithm>
#include <array>
#include <vector>

#include "core/fail.h"
#include "core/text/text.h"

namespace weightcast {
namespace {

using enum DType;

// clang-format off
constexpr auto named_recipes = std::to_array<Recipe>({
    // name        base     value  qkv   attention output  down  head
    {"Q3_K_S",     Q3_K,    {},    {},   {},               {},   Q6_K},
    {"Q3_K_M",     Q3_K,    Q4_K,  Q4_K, Q4_K,             Q4_K, Q6_K},
    {"Q3_K_L",     Q3_K,    Q5_K,  Q4_K, Q5_K,             Q5_K, Q6_K},
    {"Q4_K_S",     Q4_K,    Q5_K,  {},   {},               Q5_K, Q6_K},
    {"Q4_K_M",     Q4_K,    Q6_K,  Q5_K, {},               Q6_K, Q6_K},
    {"Q5_K_S",     Q5_K,    {},    {},   {},               {},   Q6_K},
    {"Q5_K_M",     Q5_K,    Q6_K,  Q6_K, {},               Q6_K, Q6_K},
    {.name = "FP8_SCALED", .base = F8_E4M3, .scheme = &encodings::scaled_fp8},
    {.name = "FP8", .base = F8_E4M3, .scheme = &encodings::fp8},
    {.name = "MXFP8", .base = F8_E4M3, .scheme = &encodings::mxfp8},
    {.name = "NVFP4", .base = U8, .scheme = &encodings::nvfp4},
    {.name = "INT8_CONVROT", .base = I8, .scheme = &encodings::int8_convrot},
    {.name = "W6A8", .base = I8, .scheme = &encodings::w6a8},
    {.name = "W4A8", .base = I8, .scheme = &encodings::w4a8},
});
// clang-format on

constexpr auto ladder = std::to_array<std::pair<DType, DType>>(
    {{Q2_K, Q4_0}, {Q3_K, Q4_0}, {Q4_K, Q5_0}, {Q5_K, Q5_1}, {Q6_K, Q8_0}, {IQ4_XS, IQ4_NL}});

}  // namespace

DType Recipe::type_for(Role role) const {
  switch (role) {
    case Role::value: return value.value_or(base);
    case Role::fused_qkv: return fused_qkv.value_or(base);
    case Role::attention_output: return attention_output.value_or(base);
    case Role::down: return down.value_or(base);
    case Role::head: return head.value_or(base);
    default: return base;
  }
}

bool names_a_scheme(std::string_view name) {
  return std::ranges::any_of(named_recipes, [&](const Recipe& recipe) {
    return recipe.scheme != nullptr && lowercase(recipe.name) == lowercase(name);
  });
}

Recipe find_recipe(std::string_view name, bool suggests_schemes) {
  const std::optional<DType> dtype = find_dtype(name);
  std::vector<std::string> known;
  for (const DTypeInfo& type : dtypes()) {
    if (type.largest == 0) continue;
    if (type.dtype == dtype) return {type.name, type.dtype};
    known.push_back(lowercase(type.name));
  }
  for (const Recipe& recipe : named_recipes) {
    if (lowercase(recipe.name) == lowercase(name)) return recipe;
    known.push_back(lowercase(recipe.name));
  }
  std::vector<std::string> suggestible = known;
  if (!suggests_schemes) std::erase_if(suggestible, names_a_scheme);
  fail_choice(name, suggestible, "{} is not a type that weightcast converts to; choose from {}",
              quote(name), fmt::join(known, ", "));
}

std::optional<DType> fallback_for(DType dtype) {
  for (const auto& [from, to] : ladder) {
    if (from == dtype) return to;
  }
  return std::nullopt;
}

}  // namespace weightcast
