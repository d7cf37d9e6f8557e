#pragma once

// The set of kernels for each instruction set, and the choice among them at run time.

#include <cstddef>
#include <map>
#include <span>
#include <string>

#include "kernels/effort.h"
#include "kernels/low_rank.h"
#include "kernels/rows/grid.h"
#include "weightcast/dtype.h"
#include "weightcast/loss.h"

namespace weightcast::kernels {

/// Conversions between a type and F32. `count` is in elements and covers whole blocks; pointers
/// may have any alignment.
struct Codec {
  void (*decode)(const std::byte* in, float* out, std::size_t count) = nullptr;
  /// Casts overflow to infinity, or to NaN where the type has none. Quantizers must be given finite
  /// values no larger than `DTypeInfo::largest`.
  void (*encode)(const float* in, std::byte* out, std::size_t count) = nullptr;
  /// Quantizers only. `importance` is null, or has a number for each weight, from
  /// `least_importance` to 1.
  void (*search)(const float* in, const float* importance, const Effort& effort, std::byte* out,
                 std::size_t count) = nullptr;
};

inline constexpr float least_importance = 0x1p-26F;

/// Every kernel, compiled for one instruction set. All sets give the same bytes.
struct KernelSet {
  std::string name;
  std::map<DType, Codec> codecs;
  /// The largest magnitude, or NaN if there is one.
  float (*peak)(const float* values, std::size_t count);
  Loss (*compare)(const float* original, const float* other, std::size_t count);
  void (*add_product)(const LowRankUpdate& update);
  /// Multiplies each run of `size` values, a power of 4, by ComfyUI's ConvRot matrix, which is its
  /// own inverse. `in` may be `out`.
  void (*rotate)(const float* in, float* out, std::size_t count, std::size_t size);
  /// Gives the entries of a table of 16 that an even `count` of nibbles pick.
  void (*look_up_nibbles)(const std::byte* in, const float* table, bool high_first, float* out,
                          std::size_t count);
  RowKernels (*row_kernels)(const RowGrid& grid);

  /// Null functions if the type has no codec.
  Codec codec(DType dtype) const;
};

/// The sets that this processor can run, fastest first. The last is the plain twin.
std::span<const KernelSet> available_kernels();

/// The fastest set, or the one that WEIGHTCAST_ISA names.
const KernelSet& active_kernels();

}  // namespace weightcast::kernels
