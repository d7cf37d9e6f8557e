#pragma once

// The recipes behind type names, including mixes such as Q4_K_M, and each type's fallback.

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "encodings/scheme.h"
#include "families/roles.h"
#include "weightcast/dtype.h"

namespace weightcast {

/// What a name given to --type or --rule stands for.
struct Recipe {
  std::string_view name;
  DType base;
  /// In a mix, the types of the weights that suffer most from quantizing.
  std::optional<DType> value{};
  std::optional<DType> fused_qkv{};
  std::optional<DType> attention_output{};
  std::optional<DType> down{};
  std::optional<DType> head{};
  /// Set if `base` is only the type of a scheme's codes.
  const encodings::Scheme* scheme = nullptr;

  bool is_mix() const { return head.has_value(); }
  bool quantizes() const { return scheme != nullptr || info(base).kind == Kind::quantized; }
  DType type_for(Role role) const;
};

/// Finds a recipe by name, in any letter case; the error for an unknown one lists them all.
Recipe find_recipe(std::string_view name, bool suggests_schemes = true);

bool names_a_scheme(std::string_view name);

/// The next type to try when a tensor's rows do not fill whole blocks; it has at least as many
/// bits. Nothing at the end of the ladder.
std::optional<DType> fallback_for(DType dtype);

}  // namespace weightcast
