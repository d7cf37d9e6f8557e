#pragma once

#include <optional>
#include <string>
#include <vector>

#include "families/recipe.h"
#include "weightcast/convert.h"

namespace weightcast {

struct TypeChoice {
  /// Nothing keeps the tensor as it is stored.
  std::optional<DType> dtype{};
  /// Why the type is not simply the one asked for.
  std::string reason{};
  bool is_scaled = false;
  /// What a rule keeps, not even --clamp touches.
  bool by_rule = false;
  /// F16 was weightcast's choice, not the user's, so it must give way to F32 if a value is too
  /// large.
  bool only_if_it_fits = false;
};

/// One choice for each tensor, from names and shapes alone. With `f32_vectors`, norms, biases
/// and the like are F32 unless a rule says otherwise. Adds notes on what the user did not ask for.
std::vector<TypeChoice> choose_types(const Model& model, const ConvertOptions& options,
                                     bool f32_vectors, std::vector<std::string>& notes,
                                     const Context& context);

}  // namespace weightcast
