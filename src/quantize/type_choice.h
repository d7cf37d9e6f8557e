#pragma once

// Decides each tensor's type from --type, --rule, its role and what the output's programs can read.

#include <string>
#include <vector>

#include "families/targets/target.h"
#include "transforms/record.h"
#include "transforms/rows.h"
#include "weightcast/convert.h"

namespace weightcast {

/// What the output's format and its program ask of types.
struct TypeLimits {
  /// Norms, biases and the like are F32 unless a rule says otherwise.
  bool f32_parameters = false;
  const Loader* loader = nullptr;
  /// Whether even tensors that are already quantized must give way to the loader.
  bool is_binding = false;
};

/// Whether the model has an untied output layer. One without reads its output through the token
/// embedding, or is an encoder.
bool has_own_head(const Model& model);

/// Whether `--type` or any rule names a scheme.
bool asks_for_a_scheme(const ConvertOptions& options);

/// Whether the tensor is already stored in the scheme that was chosen, and so is copied.
bool has_its_scheme(const Tensor& tensor, const TypeChoice& choice);

/// The `--type` of the scheme that a weight had before it was cut or joined; empty if there is
/// none.
std::string_view former_type(const Tensor& tensor);

std::string requantizing_note(std::size_t tensors);

/// One choice for each tensor, from names and shapes alone. Adds notes on the choices that differ
/// from what the user asked for.
std::vector<TypeChoice> choose_types(const Recognition& known, const ConvertOptions& options,
                                     const TypeLimits& limits, Notes& notes,
                                     const Context& context);

}  // namespace weightcast
