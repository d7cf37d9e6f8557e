#include "sharing/card_facts.h"

#include <algorithm>
#include <map>

#include "adapters/adapter.h"
#include "convert/release/measured_errors.h"
#include "core/text/json.h"
#include "core/text/pattern.h"
#include "core/text/private_data.h"
#include "core/text/redactor.h"
#include "core/text/text.h"
#include "families/side_files.h"
#include "families/targets/check.h"
#include "families/targets/scale_reach.h"
#include "hub/repository.h"
#include "io/disk.h"
#include "io/input.h"
#include "open/folders/file_names.h"
#include "open/opening.h"
#include "weightcast/inspect.h"

namespace weightcast {
namespace fs = std::filesystem;
namespace {

using Keys = std::vector<std::string>;

// Where trainers and libraries put each fact, in metadata or in a config. The first wins.
const Keys base_model_keys{"base_model_name_or_path",
                           "base_model",
                           "general.base_model.0.repo_url",
                           "general.source.huggingface.repository",
                           "ss_sd_model_name",
                           "_name_or_path"};
const Keys prompt_keys{"instance_prompt", "modelspec.trigger_phrase", "trigger_word"};
const Keys license_keys{"general.license", "modelspec.license", "license"};
const Keys architecture_keys{"modelspec.architecture", "ss_base_model_version",
                             "general.architecture", "_class_name"};

bool has_diffusion_names(const Model& model) {
  static const Pattern start(
      R"(^(unet\.|transformer\.\w*blocks\.|text_encoder|lora_unet_|lora_transformer_|lora_te\d?_|diffusion_model\.))");
  return std::ranges::any_of(model.tensors(),
                             [](const NamedTensor& entry) { return start.found_in(entry.name); });
}

bool has_few_bits(const Tensor& tensor) {
  const DTypeInfo& type = info(tensor.dtype());
  return tensor.encoding() != nullptr || type.kind == Kind::quantized ||
         (type.kind == Kind::floating && type.block_bytes == 1);
}

/// The stored types of some of the tensors, the commonest first.
std::vector<std::string> types_of(const Model& model, bool (*counts)(const Tensor&)) {
  std::map<std::string, std::uint64_t> elements;
  for (const NamedTensor& entry : model.tensors()) {
    if (!counts(entry.tensor)) continue;
    elements[std::string(entry.tensor.stored_type())] += entry.tensor.elements();
  }
  std::vector<std::string> types;
  for (const auto& [type, count] : elements) types.push_back(type);
  std::ranges::stable_sort(types, std::greater(), [&](const auto& type) { return elements[type]; });
  return types;
}

/// Trainers record whatever they loaded from: an id, a URL, a snapshot in the cache, or a path of
/// their own, which is of no use to anyone else.
std::string hub_id_in(const std::string& source) {
  static const Pattern url(R"(^https://huggingface\.co/([\w.-]+/[\w.-]+))");
  if (const auto groups = url.groups_in(source)) return std::string(groups->front());
  if (std::string id = private_data::cached_repository(source); !id.empty()) return id;
  const std::optional<hub::Address> address = hub::parse_short_address(source);
  const bool is_id =
      address && !parse_file_name(address->name) && !io::exists(path_from_text(source));
  return is_id ? address->id() : "";
}

/// The configs and then the metadata, as one object.
Json statements_of(const Model& model) {
  Json all = Json::object();
  const auto add = [&](const Json& more) {
    if (more.is_object()) all.insert(more.begin(), more.end());
  };
  const SideFiles beside{model.side_files};
  for (const char* name : {"adapter_config.json", "model_index.json"}) add(beside.json(name));
  if (model.config) add(parse_python_json(*model.config));
  for (const auto& [key, value] : model.metadata) {
    if (const auto* text = std::get_if<std::string>(&value)) all.emplace(key, *text);
  }
  return all;
}

void find_library(const Model& model, const Json& statements, bool is_whole, CardFacts& facts) {
  static const Pattern identifier(R"(^[A-Za-z_]\w*$)");
  const Json architectures = statements.value("architectures", Json());
  if (facts.is_lora) {
    if (statements.contains("peft_type")) {
      facts.library = "peft";
    } else if (has_diffusion_names(model)) {
      facts.library = "diffusers";
    }
  } else if (!is_whole ||
             (model.origin.format != "safetensors" && model.origin.format != "pytorch")) {
    return;
  } else if (facts.is_pipeline || statements.contains("_diffusers_version")) {
    facts.library = "diffusers";
    facts.class_name =
        facts.is_pipeline ? "DiffusionPipeline" : hub::text_at(statements, "_class_name");
  } else if (statements.contains("model_type")) {
    facts.library = "transformers";
    const bool is_named =
        architectures.is_array() && !architectures.empty() && architectures[0].is_string();
    facts.class_name = is_named ? architectures[0].get<std::string>() : "AutoModel";
  }
  if (!facts.is_lora && !identifier.found_in(facts.class_name)) facts.library.clear();
}

CardFile file_of(const Model& model, const CardFacts& facts, const Context& context) {
  const Origin& origin = model.origin;
  CardFile file{.name = path_text(origin.files.front().filename()),
                .is_gguf = origin.format == "gguf"};
  if (facts.is_lora) return file;
  std::vector<std::string> types = facts.quantized_types;
  if (types.empty()) types = types_of(model, [](const Tensor&) { return true; });
  file.type = fmt::to_string(fmt::join(types, " + "));
  for (const fs::path& path : origin.files) {
    file.bytes += io::state_of(path).value_or(io::FileState()).size;
    if (const std::optional<MeasuredError> measured = measured_error_of(path)) {
      file.type = measured->type;
      file.relative_error = measured->relative_error;
      file.has_quantized_source = measured->has_quantized_source;
    }
  }
  const Recognition known(model, context);
  const Storage storage{origin.format, false, origin.files.size() > 1, origin.stored_shapes};
  for (const std::string& target : targets_that_load(known, storage)) {
    file.programs.emplace_back(find_target(target).title);
    if (target != "comfyui") continue;
    file.comfyui_folder = inspect(model, {}, context).comfyui_folder;
    file.comfyui_version = comfyui_version_note(known);
  }
  return file;
}

/// `is_whole` if the model is all of the folder, so that a library can be pointed at that.
CardFacts facts_of(const Model& model, bool is_whole, const Context& context) {
  const Json statements = statements_of(model);
  const auto first = [&](const Keys& keys, const auto& clean) {
    for (const std::string& key : keys) {
      if (std::string text = clean(hub::text_at(statements, key)); !text.empty()) return text;
    }
    return std::string();
  };
  const auto publishable = [](const std::string& text) {
    return is_utf8(text) ? Redactor().clean("", text).value_or("") : "";
  };
  CardFacts facts;
  facts.is_lora = model.components.empty() && adapters::looks_like_adapter(model);
  facts.is_pipeline = !model.components.empty();
  facts.quantized_types = types_of(model, has_few_bits);
  facts.base_model = first(base_model_keys, hub_id_in);
  facts.prompt = first(prompt_keys, publishable);
  facts.license = lowercase(first(license_keys, publishable));
  facts.architecture = first(architecture_keys, publishable);
  for (const NamedTensor& entry : model.tensors()) {
    if (!entry.tied_to) facts.parameters += entry.tensor.elements();
  }
  find_library(model, statements, is_whole, facts);
  if (!facts.is_pipeline) facts.files = {file_of(model, facts, context)};
  return facts;
}

/// A file of each model that lies directly in the folder.
Keys weight_files_in(const fs::path& folder, const Keys& left_out) {
  Keys files = io::list_folder(folder);
  std::erase_if(files, [&](const std::string& file) {
    const std::optional<FileName> name = parse_file_name(file);
    return !name || name->is_index || name->shard > 1 || is_training_state(file) ||
           std::ranges::count(left_out, file) > 0;
  });
  return files;
}

/// The facts of a folder with several models, such as a LoRA at several epochs or one model in
/// several types.
CardFacts facts_of_several(const fs::path& folder, const Context& context, const Keys& left_out) {
  std::optional<CardFacts> all;
  for (const std::string& file : weight_files_in(folder, left_out)) {
    CardFacts facts = facts_of(open(folder / path_from_text(file), {}, context), false, context);
    // A trainer's folder also holds embeddings, and the LoRA is what matters.
    if (!all || (facts.is_lora && !all->is_lora)) {
      all = facts;
    } else if (facts.is_lora == all->is_lora) {
      std::ranges::copy(facts.files, std::back_inserter(all->files));
      for (const std::string& type : facts.quantized_types) {
        if (std::ranges::count(all->quantized_types, type) == 0) {
          all->quantized_types.push_back(type);
        }
      }
    }
  }
  if (!all) fail<FormatError>("{} holds no weight file that weightcast reads", path_label(folder));
  return *all;
}

CardFacts facts_of_folder(const fs::path& folder, const Context& context, const Keys& left_out) {
  // Opening a release's folder would pick one of its files by its format.
  const Keys files = weight_files_in(folder, left_out);
  const auto is_released = [&](const std::string& file) {
    return file.ends_with(".gguf") || measured_error_of(folder / path_from_text(file));
  };
  const bool is_for_a_library =
      io::exists(folder / "config.json") || io::exists(folder / "model_index.json");
  if (files.size() > 1 && !is_for_a_library && std::ranges::any_of(files, is_released)) {
    return facts_of_several(folder, context, left_out);
  }
  try {
    CardFacts facts = facts_of(open(folder, {}, context), true, context);
    const bool is_there =
        facts.files.empty() || std::ranges::count(left_out, facts.files.front().name) == 0;
    return is_there ? facts : facts_of_several(folder, context, left_out);
  } catch (const UsageError&) {
    return facts_of_several(folder, context, left_out);
  }
}

}  // namespace

CardFacts facts_about(const fs::path& path, const Context& context, const Keys& left_out) {
  const bool is_folder = io::is_folder(path);
  const OpenOptions options;
  CardFacts facts = is_folder ? facts_of_folder(path, context, left_out)
                              : facts_of(Opening{options, context}.at(path), false, context);
  const fs::path named = fs::absolute(path / "").lexically_normal().parent_path();
  facts.title = path_text(is_folder ? named.filename() : named.stem());
  return facts;
}

}  // namespace weightcast
