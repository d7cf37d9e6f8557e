// Replaces each encoded weight with its stored parts, and adds ComfyUI's markers and metadata.

#include <algorithm>

#include "core/fail.h"
#include "core/text/json.h"
#include "core/text/text.h"
#include "encodings/grouping.h"
#include "encodings/scheme.h"
#include "encodings/spelling.h"

namespace weightcast::encodings {

Model expand(Model model) {
  if (std::ranges::none_of(model.tensors(),
                           [](const auto& entry) { return entry.tensor.encoding(); })) {
    return model;
  }
  Model stored = model.without_tensors();
  const Spelling spelling = newest_spelling(model);
  const bool has_markers = spelling == Spelling::marker;
  const MarkerPlaces places(model);
  Json descriptions;
  for (const NamedTensor& entry : model.tensors()) {
    if (entry.tensor.encoding() == nullptr) {
      if (has_markers || !is_marker(entry)) stored.add(entry);
      continue;
    }
    Encoding encoding = *entry.tensor.encoding();
    if (!has_markers && encoding.marker) encoding = respelled(std::move(encoding), spelling);
    if (!has_markers && encoding.name == bfl_nvfp4.name) {
      fail<UnsupportedError>(
          "{}: ComfyUI and diffusers would each misread one of the layouts in this file; give "
          "every quantized weight a new type with --type",
          tensor_label(entry.name));
    }
    if (!entry.name.ends_with("weight")) {
      fail<UnsupportedError>(
          "{}: the name of a {} weight must end in 'weight', or its scale is lost",
          tensor_label(entry.name), encoding.name);
    }
    const std::string prefix = entry.name.substr(0, entry.name.rfind("weight"));
    for (const Encoding::Part& part : encoding.parts) stored.add(prefix + part.name, part.tensor);
    if (!encoding.description.empty()) {
      descriptions[prefix.substr(0, prefix.size() - 1)] = parse_json(encoding.description);
    }
    if (encoding.marker) {
      const std::string name = places.name_for(entry.name, encoding.marker->name);
      if (stored.find(name) == nullptr && model.find(name) == nullptr) {
        stored.add(name, encoding.marker->tensor);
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
