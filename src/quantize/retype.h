#pragma once

// The step of a plan that chooses each tensor's type, and wraps it in the cast or quantizer for
// that.

#include <string>
#include <vector>

#include "families/targets/target.h"
#include "formats/format.h"
#include "transforms/record.h"
#include "weightcast/convert.h"

namespace weightcast {

class SizeBudget;
struct F16Checks;

/// Gives each tensor the type and orientation that it will have in `format`, lazily, and refuses
/// any that the format cannot hold. `budget` is null unless the options have a size.
Model retype(const Recognition& known, const Format& format, const ConvertOptions& options,
             const Loader* loader, SizeBudget* budget, F16Checks& checks,
             std::vector<TensorRecord>& records, Notes& notes, const Context& context);

/// The name of the mix that `type` names, if any tensor follows it.
std::string mix_in(std::span<const TensorRecord> records, std::string_view type);

}  // namespace weightcast
