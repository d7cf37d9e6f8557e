#pragma once

// What a conversion does to each tensor, for the plan to report.

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "encodings/scheme.h"
#include "weightcast/plan.h"

namespace weightcast {

struct TypeChoice {
  /// Without a value, the tensor stays as it is stored.
  std::optional<DType> dtype{};
  /// Why the type is not simply the one asked for.
  std::string reason{};
  /// If set, the tensor gets this scheme, and `dtype` only stands in for it.
  const encodings::Scheme* scheme = nullptr;
  /// Whether a --rule made the choice. Not even --clamp touches a tensor that a rule keeps.
  bool by_rule = false;
  /// Set if weightcast chose F16 and the user did not, so that values too large for it get F32.
  bool only_if_it_fits = false;
  /// Set if no rule or exemption fixes the type, so that `--size` may choose it.
  bool is_free = false;
};

struct TensorRecord {
  std::string name;
  Tensor source;
  /// In its new type, or with its stored parts in an `Encoding`.
  Tensor result;
  TypeChoice choice;
  bool is_recoded = false;
  /// The exact values, if LoRAs changed them.
  std::optional<PatchedTensor> patch{};
};

/// Tells each planned tensor that holds a record's values or codes where they came from.
void describe(std::span<PlannedTensor> tensors, std::span<const TensorRecord> records,
              bool takes_names = false);

std::vector<PatchedTensor> patches_in(std::span<const TensorRecord> records);

}  // namespace weightcast
