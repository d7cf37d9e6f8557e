#pragma once

// Reads and writes PEFT's config, which holds each module's scale. The config is
// adapter_config.json, or in diffusers' files a metadata entry whose fields start with their
// component.

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "adapters/adapter.h"
#include "core/text/pattern.h"

namespace weightcast::adapters {

inline constexpr std::string_view peft_config_file = "adapter_config.json";
inline constexpr std::string_view peft_weights_stem = "adapter_model";
inline constexpr std::string_view peft_config_key = "lora_adapter_metadata";

class PeftConfig {
 public:
  /// Takes the JSON as text because the order of its patterns matters: the first match wins.
  PeftConfig(std::string_view text, std::string_view component);

  const Json& fields() const { return fields_; }
  bool flag(std::string_view name) const { return field_of(fields_, name) == true; }

  /// Throws `UnsupportedError` for a kind or a variant of adapter that weightcast does not apply.
  void require_supported() const;

  /// The method that altered the base before training; empty if it is known that none did.
  std::string alteration() const;

  /// Throws `FormatError` if the config gives the module another rank, and so is not this file's.
  /// A rank of 0 takes the config's. `alpha` overrules the config's.
  double scale_of(std::string_view module, std::uint64_t rank, std::optional<double> alpha) const;

  /// Whether PEFT could have made these factors from this config.
  bool describes(const Adapter& adapter) const;

  /// Whether PEFT trained a copy of the module, apart from any that it is tied to.
  bool trains_a_copy_of(std::string_view module) const;

  /// Which `count` rows of the module were trained. Throws `FormatError` if it does not say.
  std::vector<std::uint64_t> tokens_of(std::string_view module, std::uint64_t count) const;
  /// Whether a module's trained tokens are also those of the modules that are tied to it.
  bool shares_tokens() const;

 private:
  struct PerModuleNumber {
    double usual = 0;
    std::vector<std::pair<Pattern, double>> exceptions{};

    double of(std::string_view module) const;
  };

  bool targets(std::string_view module) const;

  Json fields_ = Json::object();
  PerModuleNumber rank_;
  PerModuleNumber alpha_;
};

/// By component; the config of a lone adapter is under "".
std::map<std::string, PeftConfig> peft_configs_of(const Model& model);

/// The config under which PEFT gives each patch its scale. `inherited` supplies the base model's
/// name and the task.
Json peft_config_for(const std::vector<Patch>& patches, const Json& inherited);

}  // namespace weightcast::adapters
