#include "adapters/header_scales.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "adapters/peft_config.h"
#include "core/fail.h"
#include "core/text/text.h"
#include "core/text/value_types.h"

namespace weightcast::adapters {
namespace {

/// Each may also follow the name of a component, as in "transformer.lora_alpha".
constexpr std::array<std::string_view, 3> alpha_keys{"alpha", "lora_alpha", "network_alpha"};
constexpr std::array<std::string_view, 2> stabilized_keys{"use_rslora", "rs_lora"};

std::optional<double> number_from(std::string_view text) {
  const std::optional<Value> number = parse_value("f64", text);
  return number ? std::optional(std::get<double>(*number)) : std::nullopt;
}

/// kohya's trainers record most of their arguments as strings.
std::string argument_text(const Json& arguments, std::string_view name) {
  const Json& value = field_of(arguments, name);
  return value.is_string() ? value.get<std::string>() : dump_json(value);
}

bool says_yes(std::string_view text) { return lowercase(text) == "true" || text == "1"; }

/// An alpha is stored in the type of the factors, which may be BF16.
bool is_stored_form_of(double stored, double exact) {
  return std::abs(stored - exact) <= std::abs(exact) / 128;
}

}  // namespace

HeaderScales::HeaderScales(const Metadata& metadata)
    : metadata_(metadata), trainer_(text_at(metadata, "ss_network_module")) {
  const Json arguments = json_or_null(text_at(metadata, "ss_network_args"));
  settings_ = {{number_from(text_at(metadata, "ss_network_dim")),
                number_from(text_at(metadata, "ss_network_alpha"))},
               {number_from(argument_text(arguments, "conv_dim")),
                number_from(argument_text(arguments, "conv_alpha"))}};
  // kohya's own networks and DyLoRA accept the rsLoRA argument but ignore it.
  const bool heeds_it =
      !trainer_.starts_with("networks.") && argument_text(arguments, "algo") != "dylora";
  is_stabilized_ = std::ranges::any_of(stabilized_keys, [&](std::string_view key) {
    return says_yes(text_at(metadata, key)) ||
           (heeds_it && says_yes(argument_text(arguments, key)));
  });
}

double HeaderScales::of_alpha(double alpha, std::uint64_t rank) const {
  if (!std::isfinite(alpha)) fail<ValueError>("its alpha is {}", alpha);
  if (rank == 0) return 1;
  const auto divisor = static_cast<double>(rank);
  return (alpha == 0 ? divisor : alpha) / (is_stabilized_ ? std::sqrt(divisor) : divisor);
}

double HeaderScales::of_stored_alpha(double alpha, std::uint64_t rank) const {
  // People get whole LoKr factors by asking for a huge rank, so the F16 alpha may be infinite.
  if (rank == 0 && !std::isnan(alpha)) return is_stabilized_ ? of_whole_factors(alpha) : 1;
  if (!std::isfinite(alpha)) fail<ValueError>("its alpha is {}", alpha);
  // Under rs_lora, LyCORIS stores alpha times the root of the rank; early versions store alpha.
  const auto is_as_given = [&](const ScaleSetting& setting) {
    return setting.rank == static_cast<double>(rank) && setting.alpha &&
           is_stored_form_of(alpha, *setting.alpha);
  };
  if (is_stabilized_ && std::ranges::any_of(settings_, is_as_given)) return of_alpha(alpha, rank);
  return alpha == 0 ? 1 : alpha / static_cast<double>(rank);
}

/// Under rs_lora, LyCORIS scales whole LoKr factors by the square root of the rank that it was
/// given, and stores the cube of that root as alpha.
double HeaderScales::of_whole_factors(double alpha) const {
  // weightcast writes an alpha of 1 after folding the scale into a factor.
  if (alpha == 1) return 1;
  for (const ScaleSetting& setting : settings_) {
    const double root = std::sqrt(setting.rank.value_or(0));
    if (root > 0 && is_stored_form_of(alpha, root * root * root)) return root;
  }
  const double rank = settings_.front().rank.value_or(0);
  if (std::isinf(alpha) && rank <= 0) fail<ValueError>("its alpha is {}", alpha);
  return rank <= 0 ? std::cbrt(alpha) : std::isinf(alpha) ? std::sqrt(rank) : alpha / rank;
}

Scale HeaderScales::of_module(const ModuleName& address, std::uint64_t rank) const {
  std::set<double> scales;
  for (const std::string& prefix : {address.component + ".", std::string()}) {
    for (const std::string_view key : alpha_keys) {
      const auto alpha = number_from(text_at(metadata_, prefix + std::string(key)));
      if (alpha) scales.insert(of_alpha(*alpha, rank));
    }
    if (scales.size() > 1) return {.doubt = "its metadata gives several alphas"};
    if (!scales.empty()) return {*scales.begin()};
  }
  if (const std::string doubt = text_at(metadata_, unknown_scale_key); !doubt.empty()) {
    return {.doubt = printable(doubt)};
  }
  return by_kohyas_settings(address, rank);
}

Scale HeaderScales::by_kohyas_settings(const ModuleName& address, std::uint64_t rank) const {
  // kohya's converters to other dialects fold the scale into the factors, and keep the metadata.
  const bool was_converted = !address.is_flat && !trainer_.empty();
  if (was_converted || !settings_.front().alpha || rank == 0) return {};
  std::set<double> scales;
  for (const ScaleSetting& setting : settings_) {
    if (setting.alpha && (!setting.rank || setting.rank == static_cast<double>(rank))) {
      scales.insert(of_alpha(*setting.alpha, rank));
    }
  }
  if (settings_.front().alpha == settings_.front().rank && scales.empty()) return {};
  if (scales.size() == 1 && (address.is_flat || scales.contains(1))) return {*scales.begin()};
  return {.doubt = "its metadata has an ss_network_alpha, which may not hold for these factors"};
}

void forget_scales(Metadata& metadata) {
  std::erase_if(metadata, [](const auto& entry) {
    const std::string_view key = entry.first;
    const std::string_view last = key.substr(key.rfind('.') + 1);
    return key == peft_config_key || key == unknown_scale_key ||
           std::ranges::count(alpha_keys, last) + std::ranges::count(stabilized_keys, key) > 0;
  });
  // Without the trainer's name, nothing would show that the factors have been converted.
  if (!metadata.contains("ss_network_module")) metadata.erase("ss_network_alpha");
}

}  // namespace weightcast::adapters
