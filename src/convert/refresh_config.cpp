#include "convert/refresh_config.h"

#include <algorithm>
#include <map>

#include "core/fail.h"
#include "core/text/json.h"
#include "core/text/json_text.h"
#include "core/text/pattern.h"
#include "core/text/text.h"
#include "encodings/spelling.h"

namespace weightcast {
namespace {

/// PyTorch's name for the type that holds most of the weights, if a model can be built in it.
std::string_view torch_dtype_of(const Model& model) {
  std::map<DType, std::uint64_t> elements;
  for (const NamedTensor& entry : model.tensors()) {
    if (entry.tensor.encoding() != nullptr) return {};
    elements[entry.tensor.dtype()] += entry.tensor.elements();
  }
  if (elements.empty()) return {};
  switch (std::ranges::max_element(elements, {}, &decltype(elements)::value_type::second)->first) {
    case DType::F32: return "float32";
    case DType::F16: return "float16";
    case DType::BF16: return "bfloat16";
    default: return {};
  }
}

/// Edits the text in place, so that the rest of the config stays as its author wrote it.
void set_dtype(std::string& config, std::string_view dtype) {
  static const Pattern field(R"re("(?:torch_)?dtype"\s*:\s*"(b?float\d+)")re");
  for (std::size_t from = 0;
       const auto found = field.groups_in(std::string_view(config).substr(from));) {
    from = static_cast<std::size_t>(found->front().data() - config.data());
    config.replace(from, found->front().size(), dtype);
  }
}

void erase_quantization(std::string& config) {
  erase_field(config, "quantization_config");
  erase_field(config, "compression_config");
  Json fields = json_or_null(with_non_finite_disguised(config));
  if (!field_of(fields, "text_config").contains("quantization_config")) return;
  fields["text_config"].erase("quantization_config");
  config = with_non_finite_revealed(dump_json(fields, 2)) + "\n";
}

}  // namespace

std::vector<std::string> data_hash_keys(const Metadata& metadata) {
  std::vector<std::string> keys;
  for (const auto& [key, value] : metadata) {
    if (key == "sshs_model_hash" || key == "sshs_legacy_hash" ||
        key.starts_with("modelspec.hash_")) {
      keys.push_back(key);
    }
  }
  return keys;
}

void refresh_after_recoding(Model& model) {
  model.metadata.erase("general.file_type");
  if (!model.config) return;
  if (const std::string_view dtype = torch_dtype_of(model); !dtype.empty()) {
    set_dtype(*model.config, dtype);
  }
  // With the quantization config left in, transformers would take decoded weights for packed ones.
  const bool still_quantized = std::ranges::any_of(model.tensors(), [](const NamedTensor& entry) {
    return entry.tensor.encoding() != nullptr && !has_comfyui_scales(entry);
  });
  if (!still_quantized) erase_quantization(*model.config);
}

void drop_stale_quantization_files(Model& model) {
  static const Pattern name(R"(^(quantization_config|quantize_config|hf_quant_config)\.json$)");
  std::erase_if(model.side_files, [&](const SideFile& file) {
    if (!name.found_in(path_text(file.path.filename()))) return false;
    const std::string owner = path_text(file.path.parent_path() / "");
    return std::ranges::none_of(model.tensors(), [&](const NamedTensor& entry) {
      return entry.tensor.encoding() != nullptr && entry.name.starts_with(owner);
    });
  });
}

bool has_comfyui_scales(const NamedTensor& entry) {
  const Encoding* encoding = entry.tensor.encoding();
  return encoding != nullptr && encodings::spelling_of(*encoding) != encodings::Spelling::none;
}

void check_config_explains(const Model& model, bool some_were_decoded) {
  if (std::ranges::any_of(model.tensors(), has_comfyui_scales)) {
    fail<UsageError>(
        "the type is for ComfyUI, and transformers and diffusers would ignore its scales in a "
        "folder; "
        "write a single file");
  }
  const bool some_are_encoded = std::ranges::any_of(
      model.tensors(), [](const NamedTensor& entry) { return entry.tensor.encoding() != nullptr; });
  if (some_are_encoded && some_were_decoded) {
    fail<UsageError>(
        "some weights would be decoded and others not, and config.json's quantization_config "
        "cannot describe that; decode them all with --type, or write a single file");
  }
}

}  // namespace weightcast
