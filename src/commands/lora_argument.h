#pragma once

// Parses the way a LoRA is named with its strengths, as in "style.safetensors:0.8".

#include <filesystem>
#include <optional>
#include <string_view>

namespace weightcast {

struct LoraArgument {
  std::filesystem::path path;
  double strength = 1;
  std::optional<double> text_strength{};
};

/// FILE[:STRENGTH[:TEXT]]. A path may have colons of its own, so only numbers at the end are taken
/// off, and only from a name that no file has.
LoraArgument parse_lora_argument(std::string_view text);

}  // namespace weightcast
