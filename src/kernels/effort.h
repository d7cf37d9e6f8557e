#pragma once

// How hard the search of search.h tries, as data.

#include <cstdint>
#include <vector>

#include "weightcast/dtype.h"

namespace weightcast::kernels {

/// One way to lay a group's weights on its codes: the steps at which its lowest and its highest
/// weight land. In a type without an offset only `low` counts, and it places the weight of largest
/// magnitude.
struct Trial {
  float low;
  float high = 0;
};

/// One way to choose a block's units: how far short of the largest integer its largest scale and
/// its largest minimum come.
struct Slack {
  float scale;
  float min = 0;
};

struct Effort {
  std::vector<Trial> trials;
  /// How many integers to try on each side of a group's fitted scale, and of its minimum.
  int radius = 1;
  /// Further units to try, after those with no slack.
  std::vector<Slack> retries{};
  /// Whether every block is retried, and not only those that are nearly exact.
  bool retries_all = false;
};

enum class Level : std::uint8_t { quick, weighted, thorough };

/// `dtype` must be a type that has a search.
const Effort& effort_for(DType dtype, Level level);

}  // namespace weightcast::kernels
