#pragma once

// The dialects that weightcast writes.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "adapters/adapter.h"

namespace weightcast::adapters {

struct Dialect {
  enum class Scales : std::uint8_t { in_alpha, in_config, in_factors };

  std::string_view name;
  Scales scales;
  /// Whether the dialect has LoHa, LoKr, dense patches and DoRA along the inputs.
  bool has_lycoris = false;
  bool has_dora = true;
  bool is_flat = false;
};

/// In any letter case; the error for an unknown name lists them all.
const Dialect& find_dialect(std::string_view name);
bool is_written(std::string_view dialect);

/// The naming in which the dialect has this family's modules.
Side side_for(const Dialect& dialect, const Family& family);

/// Whether the patch is a LoHa or LoKr for a convolution whose kernel size is unknown. Those store
/// a matrix, while a plain LoRA needs the kernel's axes.
bool lacks_axes(const Patch& patch);

/// Rewrites each patch exactly in a form that the dialect has. Returns, for each patch, why that is
/// impossible, or an empty string.
std::vector<std::string_view> adapt(std::span<Patch> patches, const Dialect& dialect);

}  // namespace weightcast::adapters
