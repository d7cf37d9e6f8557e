#pragma once

// Groups the tensors of some plans by the weights that they are made from, so that one task can
// read a band of a weight and write everything that is stored from it.

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/job/bands.h"
#include "weightcast/plan.h"

namespace weightcast {

/// A planned tensor, and which of an encoder's parts it is.
struct Outlet {
  std::size_t plan;
  std::size_t tensor;
  std::size_t part;
};

/// A run of values that comes from one weight, and where it is stored. A fused matrix has one such
/// run for each weight in it.
struct Stretch {
  /// What `encoder` is given or, without one, the tensor to write.
  Tensor values;
  const BandEncoder* encoder;
  std::vector<Outlet> outlets{};
  Range range{0, values.elements()};
  /// Where the range starts in the weight.
  std::uint64_t start = 0;

  /// The values are read in multiples of this.
  std::uint64_t step() const;

  /// The values that belong to a band of the weight; there may be none.
  Range within(Range band) const;

  EncodedBand encode(Range piece, Workspace& workspace) const;
};

struct ScheduledWeight {
  Tensor weight;
  std::vector<Stretch> stretches{};

  std::uint64_t band_length() const;
};

/// The weights of one plan come in its order, and those of several in the order of the input.
std::vector<ScheduledWeight> schedule(std::span<const Plan> plans);

}  // namespace weightcast
