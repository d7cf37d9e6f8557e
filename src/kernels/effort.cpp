// The listed trials and retries were picked one at a time from a fine grid, each for the most error
// removed on a blend of trained and synthetic weights. The first trials of each list are there for
// weights that already lie on a grid, with an even or an odd number of levels.

#include "kernels/effort.h"

#include <algorithm>
#include <array>
#include <limits>
#include <map>

namespace weightcast::kernels {
namespace {

using enum DType;

struct Sweep {
  float first = 0;
  float last = -std::numeric_limits<float>::infinity();
};

struct TypeEffort {
  std::vector<DType> types;
  std::vector<Trial> trials;
  /// With an offset, every low is tried with every high. Without one, these are the landings on the
  /// negative and on the positive side.
  Sweep lows;
  Sweep highs;
  float finest_step;
  std::vector<Slack> retries{};

  bool has_offset() const { return trials.front().high != 0; }
};

std::vector<TypeEffort> rows() {
  const std::vector<Slack> signed_retries{{1}, {4}, {3}, {2}, {5}, {1.75F}, {0.25F}, {-0.25F}};
  // clang-format off
  return {
      {{Q8_0}, {{127}}, {}, {104, 127.4F}, 0.3F},
      {{Q4_0}, {{-8}, {-7}}, {-10, -5}, {}, 0.15F},
      {{Q5_0}, {{-16}, {-15}}, {-18, -11}, {}, 0.15F},
      {{Q4_1}, {{0, 15}, {0, 14}}, {-1, 0.8F}, {14, 16}, 0.2F},
      {{Q5_1}, {{0, 31}, {0, 30}}, {-1, 1}, {29.4F, 32}, 0.2F},
      {{Q2_K},
       {{0, 3}, {0, 2}, {-0.5F, 3.4F}, {-0.1F, 3.6F}, {-0.5F, 3}, {-0.2F, 3.4F}, {-0.6F, 2.8F}},
       {-1, 0.4F}, {2.6F, 4}, 0.2F,
       {{0.5F, -0.5F}, {0, 1}, {0.5F, 0}, {-0.5F, 0}, {1, -1}, {1, 0}, {2, 2}, {-0.25F, 1}}},
      {{Q3_K}, {{-4}, {-3}, {-4.5F}, {-3.7F}, {-3.3F}}, {-5.4F, -2.4F}, {}, 0.1F, signed_retries},
      {{Q4_K},
       {{0, 15}, {0, 14}, {-0.4F, 14.9F}, {0.1F, 15.4F}, {-0.3F, 15.4F}, {-0.6F, 14.8F},
        {-0.4F, 15.2F}, {0.2F, 15.5F}, {0.2F, 14.2F}},
       {-1, 0.8F}, {13.8F, 16}, 0.2F,
       {{0, 2}, {2, 0}, {0.5F, 1}, {0, 1}, {1.5F, 0}, {3, 3}, {1, 3}, {3, 0}}},
      {{Q5_K},
       {{0, 31}, {0, 30}, {-0.3F, 30.8F}, {0.2F, 31.3F}, {0.1F, 30.2F}, {-0.2F, 31.3F},
        {-0.3F, 30}, {-0.2F, 30.9F}, {0.2F, 31}},
       {-1, 1}, {29.2F, 32}, 0.2F,
       {{1, 2}, {2, 0}, {1, 3}, {2, 2}, {0.5F, 1}, {1, 0}, {0.5F, 2}, {3, 1}}},
      {{Q6_K}, {{-32}, {-31}, {-30}, {-29}, {-28}, {-27}, {-32.4F}, {-26}, {-31.7F}},
       {-33, -22}, {}, 0.2F, signed_retries},
      {{IQ4_NL, IQ4_XS}, {{-127}, {113}, {-136}, {-121}, {-108}, {122}, {-131}, {109}},
       {-160, -70}, {71, 149}, 3, signed_retries},
  };
  // clang-format on
}

std::vector<float> points(Sweep sweep, float step) {
  std::vector<float> values;
  for (int k = 0; sweep.first + static_cast<float>(k) * step < sweep.last + step / 4; ++k) {
    values.push_back(sweep.first + static_cast<float>(k) * step);
  }
  return values;
}

std::vector<Trial> swept(const TypeEffort& row, float step) {
  std::vector<Trial> trials = row.trials;
  if (row.has_offset()) {
    for (const float low : points(row.lows, step)) {
      for (const float high : points(row.highs, step)) trials.push_back({low, high});
    }
  } else {
    for (const Sweep side : {row.lows, row.highs}) {
      for (const float landing : points(side, step)) trials.push_back({landing});
    }
  }
  return trials;
}

/// In the order of `Level`.
std::array<Effort, 3> efforts_of(const TypeEffort& row) {
  // With uneven importance a group's error hangs on few weights, so more trials pay.
  Effort weighted{swept(row, 2 * row.finest_step), 2, row.retries, true};
  weighted.retries.resize(std::min<std::size_t>(weighted.retries.size(), 1));
  return {Effort{row.trials, 1, row.retries, false}, weighted,
          Effort{swept(row, row.finest_step), 2, row.retries, true}};
}

}  // namespace

const Effort& effort_for(DType dtype, Level level) {
  static const auto efforts = [] {
    std::map<DType, std::array<Effort, 3>> all;
    for (const TypeEffort& row : rows()) {
      for (const DType type : row.types) all.emplace(type, efforts_of(row));
    }
    return all;
  }();
  return efforts.at(dtype)[static_cast<std::size_t>(level)];
}

}  // namespace weightcast::kernels
