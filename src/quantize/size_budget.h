#pragma once

// --size: chooses each tensor's type so that the output fits a number of bytes.

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "quantize/importance.h"
#include "quantize/type_choice.h"
#include "weightcast/notes.h"

namespace weightcast {

/// Spends the bytes of `--size` where they remove the most error. One budget serves all the plans
/// that a conversion tries, and measures the errors only once.
class SizeBudget {
 public:
  /// The type to plan with. The tensors that it would quantize are those whose type is free.
  static constexpr std::string_view stand_in = "q8_0";

  /// The bytes that the tensors may take beyond their smallest types. If this is not set, they get
  /// the smallest types and nothing is measured.
  std::optional<std::uint64_t> spare;

  void assign(const Model& model, std::vector<TypeChoice>& choices, const TypeLimits& limits,
              const Importance& importance, bool is_thorough, Notes& notes, const Context& context);

  struct Option {
    DType dtype;
    std::uint64_t bytes;
    /// The harm to the model's output, in no particular unit.
    double cost = 0;
  };

  /// A tensor, with any that are tied to it.
  struct Item {
    std::vector<std::size_t> tensors;
    double sensitivity = 0;
    /// The types that the item may take, from the smallest up.
    std::vector<Option> options;
  };

 private:
  std::vector<Item> items_;
  bool is_measured_ = false;
};

/// Plans with a budget until the output, headers and padding included, is within `options.size`.
Plan plan_to_size(
    const ConvertOptions& options, const Context& context,
    const std::function<Plan(const ConvertOptions&, SizeBudget&, const Context&)>& make_plan);

}  // namespace weightcast
