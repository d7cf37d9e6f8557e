#include <algorithm>
#include <array>

#include "core/fail.h"
#include "core/json.h"
#include "core/text.h"
#include "encodings/grouping.h"

namespace weightcast::encodings {
namespace {

/// ComfyUI looks for the marker at the top of each model in a file.
std::string marker_for(const std::string& weight, const std::string& stored_name) {
  constexpr std::array<std::string_view, 3> model_prefixes{"model.diffusion_model.", "model.model.",
                                                           "net."};
  const std::string scope = stored_name.substr(0, stored_name.size() - marker_name.size());
  if (!scope.empty() && weight.starts_with(scope)) return stored_name;
  for (const std::string_view prefix : model_prefixes) {
    if (weight.starts_with(prefix)) return fmt::format("{}{}", prefix, marker_name);
  }
  constexpr std::string_view encoder_end = ".transformer.";
  const std::size_t end =
      weight.starts_with("text_encoders.") ? weight.find(encoder_end) : std::string::npos;
  return (end == std::string::npos ? "" : weight.substr(0, end + encoder_end.size())) +
         std::string(marker_name);
}

}  // namespace

Model expand(Model model) {
  if (std::ranges::none_of(model.tensors(),
                           [](const auto& entry) { return entry.tensor.encoding(); })) {
    return model;
  }
  Model stored = model.without_tensors();
  Json descriptions;
  for (const NamedTensor& entry : model.tensors()) {
    const Encoding* encoding = entry.tensor.encoding();
    if (encoding == nullptr) {
      stored.add(entry);
      continue;
    }
    if (!entry.name.ends_with("weight")) {
      fail<UnsupportedError>(
          "{}: the name of a {} weight must end in 'weight', or its scale is lost",
          tensor_label(entry.name), encoding->name);
    }
    const std::string prefix = entry.name.substr(0, entry.name.rfind("weight"));
    for (const Encoding::Part& part : encoding->parts) stored.add(prefix + part.name, part.tensor);
    if (!encoding->description.empty()) {
      descriptions[prefix.substr(0, prefix.size() - 1)] = parse_json(encoding->description);
    }
    if (encoding->marker) {
      const std::string name = marker_for(entry.name, encoding->marker->name);
      if (stored.find(name) == nullptr && model.find(name) == nullptr) {
        stored.add(name, encoding->marker->tensor);
      }
    }
  }
  if (!descriptions.is_null()) {
    stored.metadata[descriptions_key] =
        dump_json({{"format_version", "1.0"}, {"layers", descriptions}});
  }
  return stored;
}

}  // namespace weightcast::encodings
