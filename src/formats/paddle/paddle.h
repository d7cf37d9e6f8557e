#pragma once

// .pdparams is a bare pickle of NumPy arrays. .pdiparams is bare records of tensors, whose names
// are in the program beside it. These readers and the writer deal in Paddle's own orientation and
// names; families/paddle_layout.h translates.

#include <optional>

#include "formats/format.h"

namespace weightcast::paddle {

/// The entry of a state dict that maps each key to the parameter's internal name.
inline constexpr std::string_view internal_names_key = "StructuredToParameterName@@";

bool recognises_pdparams(std::string_view head);
Model read_pdparams(const Input& input);
extern const Writer pdparams_writer;

bool recognises_pdiparams(std::string_view head);
Model read_pdiparams(const Input& input);

/// Paddle names each parameter after the class of its layer, as in "linear_0.w_0".
std::optional<bool> is_linear_by_internal_name(std::string_view name);

}  // namespace weightcast::paddle
