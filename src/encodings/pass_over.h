#pragma once

// First passes that go through a weight's values chunk by chunk.

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>

#include "core/job/first_pass.h"

namespace weightcast {

using MeasureChunk = std::function<void(std::uint64_t first, std::span<const float> chunk,
                                        std::span<double> numbers)>;

/// A pass with one step for each chunk of `values`.
FirstPass pass_over(const Tensor& values, MeasureChunk measure);

/// A pass whose one number is the largest magnitude. It refuses NaN and infinity, which `type`
/// cannot hold.
FirstPass peak_pass(const Tensor& values, std::string_view type);

}  // namespace weightcast
