#pragma once

// Quantizes a weight to a scheme, as `recode` does to a type.

#include "encodings/scheme.h"
#include "weightcast/values.h"

namespace weightcast {

/// `tensor` in the stored parts of a scheme that has an encoder and fits its shape, lazily.
Tensor encode_as(const Tensor& tensor, const encodings::Scheme& scheme, std::optional<Clamp> clamp,
                 const Search& search = {});

/// The amended tensor `change` in the very form of the encoded `original`, if that can be written.
std::optional<Tensor> encode_like(const Tensor& change, const Tensor& original);

}  // namespace weightcast
