#include "convert/neighbours.h"

#include <algorithm>

#include "adapters/peft_config.h"
#include "convert/refresh_config.h"
#include "core/fail.h"
#include "core/text/pattern.h"
#include "core/text/text.h"
#include "encodings/methods.h"
#include "families/sampling/ldm_yaml.h"
#include "families/sampling/sampling.h"
#include "io/files.h"
#include "io/input.h"
#include "open/folders/beside.h"
#include "open/folders/file_names.h"

namespace weightcast {
namespace fs = std::filesystem;
namespace {

Json json_at(const fs::path& path) {
  return io::local_files().is_file(path) ? json_or_null(io::read_text(path)) : Json();
}

/// Whether a setting is an entry of a list that both configs have, such as the widths of blocks.
bool is_in_shared_list(const std::string& pointer, const Json& a, const Json& b) {
  const Json::json_pointer list = Json::json_pointer(pointer).parent_pointer();
  return a.contains(list) && b.contains(list) && a.at(list).is_array() && b.at(list).is_array();
}

/// The first setting in which two configs differ, as a JSON pointer; empty if there is none. Most
/// text in a config, such as a version, a path or the dtype, does not change what the weights mean.
std::string first_difference(const Json& wanted, const Json& present) {
  static const Pattern decisive_text("/(_class_name|model_type|peft_type|hidden_act)$");
  static const Pattern has_a_default("/(tie_word_embeddings|use_rslora|use_dora)$");
  // An entry that only one of these tables has still changes how the weights are used.
  for (const std::string table : {"alpha_pattern", "rank_pattern", "rope_scaling"}) {
    const Json& entries = field_of(wanted, table);
    const Json& old_entries = field_of(present, table);
    if (entries != old_entries && !(entries.empty() && old_entries.empty())) return "/" + table;
  }
  // A setting that one config lacks has a default that only its library knows. But one version of
  // transformers leaves out exactly the defaults, so between its configs that is a difference too.
  const Json& version = field_of(wanted, "transformers_version");
  const bool omits_alike =
      !version.is_null() && version == field_of(present, "transformers_version");
  const Json old_values = present.flatten();
  const Json new_values = wanted.flatten();
  for (const Json* values : {&new_values, &old_values}) {
    for (const auto& [pointer, value] : values->items()) {
      if (value.is_null() || (value.is_string() && !decisive_text.found_in(pointer))) continue;
      const Json& other = field_of(values == &new_values ? old_values : new_values, pointer);
      if (other == value) continue;
      if (!other.is_null() || (values == &new_values && has_a_default.found_in(pointer)) ||
          (omits_alike && !value.is_string() && !pointer.starts_with("/quantization_config")) ||
          is_in_shared_list(pointer, wanted, present)) {
        return pointer;
      }
    }
  }
  return {};
}

[[noreturn]] void fail_contradicted(const fs::path& config, std::string_view setting) {
  fail<UsageError>(
      "{} would stay, and its {} does not fit the new weights; make OUT that folder, ending in /, "
      "to write both, or choose another name",
      path_label(config), printable(setting));
}

void require_config_agrees(const Model& model, const fs::path& file) {
  const std::optional<FileName> name = parse_file_name(path_text(file.filename()));
  if (!name || !name->has_usual_stem() || name->extension == ".gguf") return;
  const fs::path path =
      file.parent_path() / (name->is_adapter() ? adapters::peft_config_file : "config.json");
  const Json present = json_at(path);
  if (!present.is_object()) return;
  const Json wanted = name->is_adapter()
                          ? SideFiles{model.side_files}.json(adapters::peft_config_file)
                          : json_or_null(model.config.value_or(""));
  if (wanted.is_object()) {
    const std::string setting = first_difference(wanted, present);
    if (!setting.empty()) fail_contradicted(path, setting.substr(1));
    if (encodings::quantization_config_in(wanted).empty() !=
        encodings::quantization_config_in(present).empty()) {
      fail_contradicted(path, "quantization_config");
    }
  }
  if (std::ranges::any_of(model.tensors(), has_comfyui_scales)) {
    fail<UsageError>(
        "transformers and diffusers would load {} by the config beside it, and ignore its scales; "
        "choose another name",
        path_label(file));
  }
}

/// The file that says what the weights at this path predict; empty if there is none.
fs::path prediction_file_for(const fs::path& file) {
  const std::vector<fs::path> yamls = yamls_beside(io::local_files(), {file});
  if (!yamls.empty()) return yamls.front();
  return scheduler_beside(io::local_files(), file.parent_path()).value_or("");
}

Json prediction_in(const fs::path& path) {
  if (path.extension() == ".json") return field_of(json_at(path), prediction_setting);
  // As on opening, a YAML that says epsilon yields to what the checkpoint states.
  return prediction_in_yaml(io::read_text(path)) == "v" ? Json(predicts_v) : Json();
}

void require_prediction_agrees(const Model& model, const Part& main, const fs::path& file) {
  const fs::path source = prediction_file_for(file);
  if (source.empty() || !can_predict_v(model, main)) return;
  const Json around = located(path_label(source), [&] { return prediction_in(source); });
  const Json stated = field_of(stated_sampling(model, main), prediction_setting);
  if (around.is_null() || stated.is_null() || stated == around) return;
  fail<UsageError>("{} would stay, and says {} where the new weights predict {}; change it first",
                   path_label(source), dump_json(around), dump_json(stated));
}

}  // namespace

void require_neighbours_agree(const Recognition& known, const fs::path& file, bool to_folder) {
  const Model& model = known.model();
  const bool brings_config = to_folder && (model.config || file.stem() == "adapter_model");
  if (!brings_config) require_config_agrees(model, file);
  if (!known.parts().empty()) require_prediction_agrees(model, known.parts().front(), file);
}

}  // namespace weightcast
