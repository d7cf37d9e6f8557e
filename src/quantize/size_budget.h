#pragma once

// --size: chooses each tensor's type so that the output fits a number of bytes.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "formats/format.h"
#include "quantize/importance.h"
#include "quantize/type_choice.h"
#include "weightcast/notes.h"

namespace weightcast {

/// Spends the bytes of `--size` where they remove the most error. One budget serves all the plans
/// that a conversion tries, and measures the errors only once.
class SizeBudget {
 public:
  /// Throws `UsageError` if the format holds neither GGUF's types nor ComfyUI's schemes.
  SizeBudget(ConvertOptions options, const Format& format);

  /// The options to plan with. The budget chooses for the tensors that their type would quantize.
  const ConvertOptions& options() const { return options_; }

  /// The bytes that the tensors may take beyond their smallest types. If this is not set, they get
  /// the smallest types and nothing is measured.
  std::optional<std::uint64_t> spare;

  void assign(const Recognition& known, std::vector<TypeChoice>& choices, const TypeLimits& limits,
              const Importance& importance, bool is_thorough, Notes& notes, const Context& context);

  struct Option {
    TypeChoice choice;
    std::uint64_t bytes = 0;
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
  ConvertOptions options_;
  bool is_for_gguf_;
  std::vector<Item> items_;
  bool is_measured_ = false;
};

}  // namespace weightcast
