#include "encodings/layer.h"

#include <utility>

#include "core/fail.h"
#include "core/text/text.h"
#include "encodings/grouping.h"

namespace weightcast::encodings {

Layer::Layer(const Model& model, std::string prefix, const Hints& hints)
    : model_(model),
      prefix_(std::move(prefix)),
      hints_(hints),
      weight_(model.at(prefix_ + "weight")),
      parts_{{"weight", weight_}} {}

std::optional<Tensor> Layer::take_any(std::string_view name) {
  const Tensor* tensor = find(name);
  if (tensor == nullptr) return std::nullopt;
  parts_.push_back({std::string(name), *tensor});
  return *tensor;
}

Tensor Layer::take(std::string_view name) {
  std::optional<Tensor> tensor = take_any(name);
  if (!tensor) fail<FormatError>("its companion {} is missing", quote(prefix_ + std::string(name)));
  return *std::move(tensor);
}

Json Layer::take_json(std::string_view name) {
  constexpr std::uint64_t largest = 65536;
  const Tensor tensor = take(name);
  if (tensor.bytes() > largest) fail<FormatError>("its {} is too large to be settings", name);
  const std::vector<std::byte> bytes = tensor.read_all();
  Json settings = located(name, [&] {
    return parse_python_json({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  });
  if (!settings.is_object()) fail<FormatError>("its {} is not a JSON object", name);
  return settings;
}

const Json& Layer::take_settings() {
  if (!hints_.description.is_null()) settings_ = hints_.description;
  if (has(settings_name)) settings_ = take_json(settings_name);
  return settings_;
}

const Json& Layer::setting(std::string_view name) const {
  const Json& at_top = field_of(settings_, name);
  return at_top.is_null() ? field_of(field_of(settings_, "params"), name) : at_top;
}

std::uint64_t Layer::rotation() const {
  const Json& size = setting("convrot_groupsize");
  return size.is_null() ? 256 : size.get<std::uint64_t>();
}

bool is_fp8(DType dtype) {
  return info(dtype).kind == Kind::floating && info(dtype).block_bytes == 1;
}

bool holds_codes(const Tensor& tensor) {
  const Kind kind = info(tensor.dtype()).kind;
  return is_fp8(tensor.dtype()) || kind == Kind::integer || kind == Kind::microscaling;
}

}  // namespace weightcast::encodings
