#pragma once

// The step of a plan that chooses each tensor's type, and wraps it in the cast or quantizer for
// that.

#include <string>
#include <unordered_map>
#include <vector>

#include "families/targets/target.h"
#include "formats/format.h"
#include "weightcast/convert.h"

namespace weightcast {

class SizeBudget;

/// Where one of the output's stored tensors came from.
struct Lineage {
  std::string source_type;
  std::uint64_t source_bytes = 0;
  bool recoded = false;
  std::string reason{};
};

struct Retyped {
  Model model;
  /// Keyed by each stored tensor's source, since names change when encodings are expanded.
  std::unordered_map<const TensorSource*, Lineage> lineage;
  std::vector<PatchedTensor> patched;
  std::string mix;
  bool changes_values = false;
  bool decodes_encodings = false;
};

/// Gives each tensor the type and orientation that it will have in `format`, lazily, and refuses
/// any that the format cannot hold. `budget` is null unless the options have a size.
Retyped retype(const Model& model, const Format& format, const ConvertOptions& options,
               const Loader* loader, SizeBudget* budget, Notes& notes, const Context& context);

}  // namespace weightcast
