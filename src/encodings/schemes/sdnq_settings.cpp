#include "encodings/schemes/sdnq_settings.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <optional>
#include <tuple>

#include "core/fail.h"
#include "core/text/pattern.h"
#include "core/text/text.h"
#include "encodings/methods.h"

namespace weightcast::encodings {
namespace {

int number_in(std::string_view digits) { return std::stoi(std::string(digits)); }

/// SDNQ names layers by a weight's whole name, one part of it, a start after a dot, or with stars.
bool names_weight(std::string_view entry, const std::string& weight) {
  if (entry.starts_with('.')) return weight.starts_with(entry.substr(1));
  if (entry.find('*') == std::string_view::npos) {
    return entry == weight ||
           (entry.find('.') == std::string_view::npos &&
            fmt::format(".{}.", weight).find(fmt::format(".{}.", entry)) != std::string::npos);
  }
  std::string expression = "^";
  for (std::size_t i = 0; i < entry.size(); ++i) {
    if (entry.substr(i).starts_with(".*")) expression += '\\';
    if (entry[i] == '*') expression += '.';
    expression += entry[i];
  }
  return Pattern(expression).found_in(weight);
}

/// An integer if it has no bits of exponent.
struct NumberType {
  int bits;
  int exponent_bits;
  bool is_signed;
};

std::optional<NumberType> number_type(const std::string& name) {
  static const Pattern integer(R"(^(u?)int([1-9]|1[0-6])$)");
  static const Pattern short_float(R"(^(u?)fp([1-9]|1[0-6])$)");
  static const Pattern full_float(R"(^float([1-9]|1[0-6])_e([1-5])m\d+fn(u?)(_sdnq)?$)");
  std::optional<NumberType> type;
  if (const auto found = integer.groups_in(name)) {
    type = {number_in((*found)[1]), 0, (*found)[0].empty()};
  } else if (const auto alias = short_float.groups_in(name)) {
    const int bits = number_in((*alias)[1]);
    type = {bits, std::clamp(bits / 2, 1, 5), (*alias)[0].empty()};
  } else if (const auto full = full_float.groups_in(name)) {
    type = {number_in((*full)[0]), number_in((*full)[1]), (*full)[2].empty()};
  }
  if (type && type->bits == 1) type->is_signed = false;
  return type && type->exponent_bits + (type->is_signed ? 1 : 0) <= type->bits ? type
                                                                               : std::nullopt;
}

/// These floats have no infinity or NaN. Without subnormals, only the code 0 has a special meaning,
/// and not even that with a single bit of exponent.
float float_level(int code, NumberType type, bool has_subnormals) {
  const int magnitude_bits = type.bits - (type.is_signed ? 1 : 0);
  const int mantissa_bits = magnitude_bits - type.exponent_bits;
  const int magnitude = code & ((1 << magnitude_bits) - 1);
  const int exponent = magnitude >> mantissa_bits;
  const int unit = 1 << mantissa_bits;
  int significand = unit + magnitude % unit;
  if (exponent == 0 && has_subnormals) significand = 2 * magnitude;
  if (magnitude == 0 && type.exponent_bits > 1) significand = 0;
  const int bias = (1 << (type.exponent_bits - 1)) - 1;
  const float level = std::ldexp(static_cast<float>(significand), exponent - bias - mantissa_bits);
  return code == magnitude ? level : -level;
}

/// The type that `modules_dtype_dict` gives a layer instead of `usual`. A key is a type, or a least
/// number of bits.
std::string type_among(const Json& listed, const Layer& layer, std::string usual) {
  static const Pattern least(R"(^(?:minimum)?-?_?(u?)(?:int)?(\d\d?)[-_]?(?:bits?)?$)");
  const std::string weight = layer.name();
  bool lists_whole_names = false;
  bool lists_a_known_name = false;
  for (const auto& [key, entries] : listed.items()) {
    bool is_listed = false;
    for (const Json& entry : entries) {
      const auto& name = entry.get_ref<const std::string&>();
      is_listed = is_listed || names_weight(name, weight);
      if (lists_a_known_name || !name.ends_with(".weight") || name.find('*') != std::string::npos) {
        continue;
      }
      lists_whole_names = true;
      lists_a_known_name = layer.model().find(name) != nullptr;
    }
    if (!is_listed) continue;
    std::string type = lowercase(key);
    const auto found = least.groups_in(type);
    if (!found ||
        !(type.starts_with("minimum") || type.ends_with("bit") || type.ends_with("bits"))) {
      return type;
    }
    const int bits = number_in((*found)[1]);
    if (const auto base = number_type(usual); base && base->bits < bits) {
      return fmt::format("{}int{}", bits <= 4 ? "u" : (*found)[0], bits);
    }
  }
  if (lists_whole_names && !lists_a_known_name) {
    fail<UnsupportedError>(
        "SDNQ whose modules_dtype_dict gives the layers other names than the file does");
  }
  return usual;
}

}  // namespace

SdnqSettings::SdnqSettings(const Layer& layer) : config_(layer.hints().config) {
  for (const auto& [entry, options] : field_of(config_, "modules_quant_config").items()) {
    if (of_layer_.is_null() && names_weight(entry, layer.name())) of_layer_ = options;
  }
  if (!of_layer_.is_null()) {
    of_layer_["quant_method"] = "sdnq";
    if (const std::string unknown = unknown_in_config(of_layer_); !unknown.empty()) {
      throw UnsupportedError(unknown);
    }
  }
  const Json& usual = setting("weights_dtype");
  type_ = type_among(field_of(config_, "modules_dtype_dict"), layer,
                     usual.is_null() ? "int8" : usual.get<std::string>());
}

const Json& SdnqSettings::setting(std::string_view option) const {
  return field_of(of_layer_.contains(option) ? of_layer_ : config_, option);
}

bool SdnqSettings::is_since(int minor, int patch, std::string_view what) const {
  static const Pattern numbers(R"(^(\d{1,4})\.(\d{1,4})\.(\d{1,4}))");
  const Json& stated = field_of(config_, "sdnq_version");
  const std::string version = stated.is_string() ? stated.get<std::string>() : "";
  const auto found = numbers.groups_in(version);
  if (!found) {
    fail<UnsupportedError>("SDNQ's {} without the sdnq_version that tells what it means", what);
  }
  return std::tuple(number_in((*found)[0]), number_in((*found)[1]), number_in((*found)[2])) >=
         std::tuple(0, minor, patch);
}

std::vector<float> SdnqSettings::levels() const {
  const std::optional<NumberType> type = number_type(type_);
  if (!type) return {};
  const bool has_subnormals = type->exponent_bits > 0 && is_since(2, 2, type_);
  const int count = 1 << type->bits;
  std::vector<float> levels;
  levels.reserve(count);
  for (int code = 0; code < count; ++code) {
    const int integer = type->is_signed ? code - count / 2 : code;
    levels.push_back(type->exponent_bits > 0 ? float_level(code, *type, has_subnormals)
                                             : static_cast<float>(integer));
  }
  return levels;
}

Rotation SdnqSettings::rotation(std::uint64_t channels) const {
  if (!is_on("use_hadamard")) return {};
  const Json& stated = setting("hadamard_group_size");
  if (!stated.is_number_unsigned() || !std::has_single_bit(stated.get<std::uint64_t>())) {
    fail<UnsupportedError>("SDNQ's use_hadamard with the hadamard_group_size {}",
                           dump_json(stated));
  }
  const std::uint64_t size = std::gcd(stated.get<std::uint64_t>(), channels);
  if (size < 4) return {};
  const bool is_power_of_four = std::countr_zero(size) % 2 == 0;
  return {size, !is_power_of_four || !is_since(2, 0, "use_hadamard")};
}

}  // namespace weightcast::encodings
