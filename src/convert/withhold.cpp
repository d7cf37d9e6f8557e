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
#include "io/input.h"

namespace weightcast {
namespace fs = std::filesystem;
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

bool writes_in_place(const Plan& plan, const Origin& source) {
  if (!plan.folder || source.path.empty()) return false;
  return io::is_same_file(source.path, plan.output) ||
         std::ranges::any_of(source.files, [&](const fs::path& file) {
           return io::is_same_file(file.parent_path(), plan.output);
         });
}

/// Empty for a file that is no text. Pictures and the like are known by their names, since on the
/// Hub a look inside would download them.
std::string text_to_clean(const SideFile& file) {
  const std::string path = path_text(file.path);
  if (private_data::is_binary_file(path) || private_data::is_vocabulary_file(path) ||
      file.bytes.bytes() > limits::text_bytes) {
    return "";
  }
  std::string bytes = text_in(file.bytes);
  return starts_as_text(bytes) ? searchable_text(std::move(bytes)) : "";
}

/// Cleans one model, apart from the files that may be the user's only copy.
class ModelCleaner {
 public:
  ModelCleaner(Model& model, Plan& plan)
      : model_(model), plan_(plan), is_in_place_(writes_in_place(plan, model.origin)) {}

  void run() {
    for (Metadata* metadata : metadata_of(model_)) redactor_.clean(*metadata);
    clean_config("config.json", model_.config);
    for (Component& part : model_.components) clean_config(part.name + "/config.json", part.config);
    if (plan_.folder) drop_private_files();
    for (SideFile& file : model_.side_files) {
      const bool is_embedded = file.path == adapters::peft_config_file ||
                               std::ranges::count(carried_files, file.path, &CarriedFile::name) > 0;
      if (!plan_.folder && !is_embedded) continue;
      if (const auto text = cleaned(file.path, text_to_clean(file))) {
        file.bytes = byte_tensor(*text);
      }
    }
    redactor_.report(plan_.notes);
    if (const Redactor::Places& kept = spared_.findings().credentials; !kept.empty()) {
      plan_.notes.add("kept the credentials in " + quote_places(kept) +
                      "; only a conversion to another folder leaves them out");
    }
  }

 private:
  bool is_own_source(const fs::path& path) const {
    return is_in_place_ && io::exists(plan_.output / path);
  }

  /// Nothing if the file is to stay as it is.
  std::optional<std::string> cleaned(const fs::path& path, const std::string& text) {
    if (text.empty()) return std::nullopt;
    const bool stays = is_own_source(path);
    std::string result = (stays ? spared_ : redactor_).clean_file(path_text(path), text);
    return stays || result == text ? std::nullopt : std::optional(std::move(result));
  }

  void clean_config(const std::string& path, std::optional<std::string>& config) {
    if (auto text = cleaned(path_from_text(path), config.value_or(""))) config = std::move(text);
  }

  void drop_private_files() {
    std::vector<std::string> dropped;
    std::erase_if(model_.side_files, [&](const SideFile& file) {
      const auto found = private_data::private_file(path_text(file.path));
      const bool goes = found && (found->kind == private_data::FileKind::secrets ||
                                  found->kind == private_data::FileKind::run_log);
      if (goes && !is_own_source(file.path)) dropped.push_back(path_text(file.path));
      return goes;
    });
    if (dropped.empty()) return;
    plan_.notes.add("left out files that usually hold secrets or a run's logs: " +
                    quote_some(dropped));
  }

  Model& model_;
  Plan& plan_;
  bool is_in_place_;
  Redactor redactor_;
  /// Reads the files that stay as they are, only to tell what they hold.
  Redactor spared_;
};

}  // namespace

void unset_keys(Model& model, const std::vector<std::string>& unset, Notes& notes,
                const Context& context) {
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
  if (!kept.empty()) notes.add("--unset spared what loaders need: " + quote_some(kept));
  for (const std::string& glob : globs.unused()) {
    context.warn("--unset " + quote(glob) + " matches no key");
  }
}

void withhold(Model& model, const std::vector<std::string>& unset, Plan& plan,
              const Context& context) {
  if (!unset.empty()) unset_keys(model, unset, plan.notes, context);
  if (!model.origin.is_raw) ModelCleaner(model, plan).run();
}

}  // namespace weightcast
