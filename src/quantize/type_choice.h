#pragma once

#include <optional>
#include <string>
#include <vector>

#include "families/targets/target.h"
#include "transforms/rows.h"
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
  /// No rule or exemption holds it, so `--size` may give it any type.
  bool is_free = false;
};

/// What the output's format and its program ask of types.
struct TypeLimits {
  /// Norms, biases and the like are F32 unless a rule says otherwise.
  bool f32_parameters = false;
  const Loader* loader = nullptr;
  /// Whether even tensors that are already quantized must give way to the loader.
  bool is_binding = false;
};

/// Without one, a model reads its output through the token embedding, or is an encoder.
bool has_own_head(const Model& model);

/// By `--type` or by a rule.
bool asks_for_scaled_fp8(const ConvertOptions& options);

std::string requantizing_note(std::size_t tensors);

/// One choice for each tensor, from names and shapes alone. Adds notes on what the user did not ask
/// for.
std::vector<TypeChoice> choose_types(const Model& model, const ConvertOptions& options,
                                     const TypeLimits& limits, std::vector<std::string>& notes,
                                     const Context& context);

}  // namespace weightcast
