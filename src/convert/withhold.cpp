#include "convert/withhold.h"

#include <algorithm>

#include "adapters/adapter.h"
#include "adapters/peft_config.h"
#include "core/fail.h"
#include "core/limits.h"
#include "core/stored_tensor.h"
#include "core/text/pattern.h"
#include "core/text/private_data.h"
#include "core/text/redactor.h"
#include "core/text/text.h"
#include "families/side_files.h"

namespace weightcast {
namespace {

/// The keys without which a loader fails, or takes the weights for something else.
class KeysForLoaders {
 public:
  explicit KeysForLoaders(const Model& model)
      : has_scale_in_header_(adapters::looks_like_adapter(model) &&
                             std::ranges::none_of(model.tensors(), [](const NamedTensor& entry) {
                               return entry.name.ends_with(".alpha");
                             })) {}

  bool include(const std::string& key, const Metadata& metadata) const {
    static const Pattern always(
        R"(^(_quantization_metadata|lora_adapter_metadata|tae_latent_channels|is_512)$)"
        R"(|^general\.(architecture|alignment|quantization_version|type)$)"
        R"(|^(weightcast|comfy\.gguf|split|adapter\.lora|tokenizer\.ggml)\.)");
    static const Pattern scale(R"((^|[._])(alpha|rank|r|network_dim|network_args|use_rslora)$)");
    static const Pattern prediction(
        R"(predict(_key|ion_type)$|parameteri[sz]ation$|terminal_snr$)");
    static const Pattern usual_prediction("(?i)^(eps|epsilon|false|none|0)$");
    // ComfyUI builds LTX-Video and Wan from `config`, but trainers use that key for their settings.
    static const Pattern model_config(R"re("(transformer|vae)"\s*:\s*\{)re");
    if (key == "config") return model_config.found_in(text_at(metadata, key));
    const std::string architecture = text_at(metadata, "general.architecture");
    return always.found_in(key) || (has_scale_in_header_ && scale.found_in(key)) ||
           (!architecture.empty() && key.starts_with(architecture + ".")) ||
           (prediction.found_in(key) && !usual_prediction.found_in(text_at(metadata, key)));
  }

 private:
  bool has_scale_in_header_;
};

std::vector<Metadata*> metadata_of(Model& model) {
  std::vector<Metadata*> all{&model.metadata};
  for (Component& component : model.components) all.push_back(&component.metadata);
  return all;
}

void drop_private_files(Model& model, std::vector<std::string>& notes) {
  std::vector<std::string> dropped;
  std::erase_if(model.side_files, [&](const SideFile& file) {
    const auto found = private_data::private_file(path_text(file.path));
    const bool goes = found && (found->kind == private_data::FileKind::secrets ||
                                found->kind == private_data::FileKind::run_log);
    if (goes) dropped.push_back(path_text(file.path));
    return goes;
  });
  if (dropped.empty()) return;
  notes.push_back("left out files that usually hold secrets or a run's logs: " +
                  quote_some(dropped));
}

void clean_side_file(SideFile& file, Redactor& redactor) {
  // Pictures and the like are not read, since on the Hub that would download them.
  static const Pattern text_file(
      R"((?i)(^|/)[^./]+$|\.(jsonl?|ya?ml|toml|ini|cfg|conf|md|txt|log|csv|sh|bat|ps1|py|ipynb)$)");
  const std::string path = path_text(file.path);
  if (!text_file.found_in(path) || private_data::is_vocabulary_file(path) ||
      file.bytes.bytes() > limits::text_bytes) {
    return;
  }
  const std::string text = text_in(file.bytes);
  if (text.find('\0') != std::string::npos) return;
  const std::string cleaned = redactor.clean_file(path, text);
  if (cleaned != text) file.bytes = byte_tensor(cleaned);
}

}  // namespace

void unset_keys(Model& model, const std::vector<std::string>& unset,
                std::vector<std::string>& notes, const Context& context) {
  const KeysForLoaders needed(model);
  Globs globs(unset);
  std::vector<std::string> kept;
  for (Metadata* metadata : metadata_of(model)) {
    for (const std::string& glob : unset) {
      const bool is_one_key = glob.find_first_of("*?[") == std::string::npos;
      if (!is_one_key || !needed.include(glob, *metadata)) continue;
      // The configs become metadata only when the file is laid out.
      if (metadata->contains(glob) || glob.starts_with("weightcast.config") ||
          glob == adapters::peft_config_key) {
        fail<UsageError>("--unset {}: the weights cannot be read rightly without that key",
                         quote(glob));
      }
    }
    std::erase_if(*metadata, [&](const auto& entry) {
      if (!globs.match(entry.first)) return false;
      if (!needed.include(entry.first, *metadata)) return true;
      kept.push_back(entry.first);
      return false;
    });
  }
  if (!kept.empty()) notes.push_back("--unset spared what loaders need: " + quote_some(kept));
  for (const std::string& glob : globs.unused()) {
    context.warn("--unset " + quote(glob) + " matches no key");
  }
}

void withhold(Model& model, const std::vector<std::string>& unset, bool for_folder,
              std::vector<std::string>& notes, const Context& context) {
  if (!unset.empty()) unset_keys(model, unset, notes, context);
  if (model.origin.is_raw) return;
  Redactor redactor;
  for (Metadata* metadata : metadata_of(model)) redactor.clean(*metadata);
  if (model.config) model.config = redactor.clean_file("config.json", *model.config);
  for (Component& part : model.components) {
    if (part.config) part.config = redactor.clean_file(part.name + "/config.json", *part.config);
  }
  if (for_folder) drop_private_files(model, notes);
  for (SideFile& file : model.side_files) {
    const bool is_embedded = file.path == adapters::peft_config_file ||
                             std::ranges::count(carried_files, file.path, &CarriedFile::name) > 0;
    if (for_folder || is_embedded) clean_side_file(file, redactor);
  }
  redactor.report(notes);
}

}  // namespace weightcast
