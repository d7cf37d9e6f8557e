#pragma once

// PEFT keeps each module's scale in a config: adapter_config.json, or in diffusers' files a
// metadata entry whose fields start with their component.

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "adapters/adapter.h"
#include "core/pattern.h"

namespace weightcast::adapters {

inline constexpr std::string_view peft_config_file = "adapter_config.json";
inline constexpr std::string_view peft_config_key = "lora_adapter_metadata";

class PeftConfig {
 public:
  /// `text` is kept for the order of its patterns, of which the first to match wins.
  PeftConfig(std::string_view text, std::string_view component);

  const Json& fields() const { return fields_; }
  bool flag(std::string_view name) const { return field_of(fields_, name) == true; }

  /// Throws `FormatError` if the config gives the module another rank, and so is not this file's.
  /// A rank of 0 takes the config's.
  double scale_of(std::string_view module, std::uint64_t rank) const;

 private:
  struct Setting {
    double usual = 0;
    std::vector<std::pair<Pattern, double>> exceptions{};

    double of(std::string_view module) const;
  };

  Json fields_ = Json::object();
  Setting rank_;
  Setting alpha_;
};

/// By component; the config of a lone adapter is under "".
std::map<std::string, PeftConfig> peft_configs_of(const Model& model);

/// The config under which PEFT gives each patch its scale. `inherited` supplies the base model's
/// name and the task.
Json peft_config_for(const std::vector<Patch>& patches, const Json& inherited);

}  // namespace weightcast::adapters
