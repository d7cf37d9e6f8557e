#include "families/targets/check.h"

#include <algorithm>

#include "core/fail.h"
#include "core/text/text.h"
#include "core/text/value_types.h"
#include "families/layouts/encoders.h"
#include "families/layouts/missing_layers.h"
#include "families/layouts/name_map.h"
#include "families/layouts/shapes.h"
#include "families/llamacpp/hyperparameters.h"
#include "families/llamacpp/rope.h"
#include "families/llamacpp/vocabulary.h"
#include "families/targets/scale_reach.h"
#include "formats/gguf/gguf.h"

namespace weightcast {
namespace {

std::string_view name_of(Container container) {
  return container == Container::gguf   ? "a GGUF"
         : container == Container::file ? "a single file"
                                        : "a folder";
}

class Checker {
 public:
  Checker(const Target& target, const Recognition& recognition, const Storage& storage)
      : target_(target),
        model_(recognition.model()),
        storage_(storage),
        recognition_(recognition),
        parts_(recognition.parts()),
        loader_(loader_for(target, storage.container(), model_, parts_)) {}

  std::vector<std::string> run() {
    if (loader_ == nullptr) return {refusal()};
    check_container();
    check_names();
    check_nothing_is_missing();
    check_tensors();
    if (target_.name == "comfyui" && loader_->container == Container::file) {
      check_tokenizer_tensor();
    }
    if (loader_->decodes == Decodes::comfyui_formats) check_scales_are_applied();
    if (loader_->container == Container::gguf) {
      check_shapes();
      check_metadata();
    }
    for (const auto& [fault, names] : by_tensor_) find("{}: {}", fault, quote_some(names));
    return std::move(findings_);
  }

 private:
  template <typename... Args>
  void find(fmt::format_string<Args...> format, Args&&... args) {
    findings_.push_back(fmt::format(format, std::forward<Args>(args)...));
  }

  void find_in(const std::string& tensor, std::string_view fault) {
    by_tensor_[fmt::format("{} {}", target_.title, fault)].push_back(tensor);
  }

  std::string refusal() const {
    Names others;
    for (const Container container : {Container::gguf, Container::file, Container::folder}) {
      if (loader_for(target_, container, model_, parts_) != nullptr) {
        others.push_back(name_of(container));
      }
    }
    const std::string what = parts_.empty() ? "models" : parts_.front().title();
    if (others.empty()) return fmt::format("{} does not run {}", target_.title, what);
    return fmt::format("{} loads {} from {}, and not from {}", target_.title, what,
                       fmt::join(others, " or "), name_of(storage_.container()));
  }

  void check_container() {
    if (!lists({"gguf", "safetensors", "pytorch", "mixed"}, storage_.format)) {
      find("{} does not read {}", target_.title, storage_.format);
    }
    if (storage_.is_sharded && !loader_->takes_shards) {
      find("{} does not join shards", target_.title);
    }
    if (parts_.size() > 1 && !loader_->takes_whole_pipelines) {
      find("{} takes one model from {}, and this holds {}", target_.title,
           name_of(loader_->container), parts_.size());
    }
    if (loader_->container == Container::folder && model_.components.empty() && !model_.config) {
      find("the folder has no config.json");
    }
  }

  void check_names() {
    if (prefix_showing(model_, loader_->others)) return;
    const bool has_known_denoiser =
        !parts_.empty() && parts_.front().family->purpose == Purpose::denoiser;
    if (loader_->runs_new_denoisers && !has_known_denoiser &&
        prefix_of_new_denoiser(model_, parts_)) {
      return;
    }
    const bool has_unknown_denoiser = !has_known_denoiser && has_checkpoint_prefix(model_);
    if (has_unknown_denoiser || (parts_.empty() && !says_what_it_is())) {
      return find(
          "{} is not known to load a model with these names, and weightcast has no table to change "
          "them; if it does load them, describe the model with --family FILE or leave out --for",
          target_.title);
    }
    for (const Part& part : parts_) check_naming(part);
  }

  /// Whether the program goes by a config or by metadata, and the model has that.
  bool says_what_it_is() const {
    if (!model_.components.empty()) return true;
    if (loader_->layout == "llamacpp") {
      // `check_metadata` judges the architecture.
      return loader_->needs_hyperparameters || !loader_->architectures.empty();
    }
    if (loader_->layout == "original") return false;
    const bool is_for_transformers =
        loader_->container == Container::folder &&
        json_or_null(model_.config.value_or("")).contains("model_type");
    return is_for_transformers || (!loader_->is_for_text && is_described_by_diffusers(model_));
  }

  void check_naming(const Part& part) {
    const Family& family = *part.family;
    const bool is_in_a_checkpoint = parts_.size() > 1 && model_.components.empty();
    const std::optional<Side> wanted = is_in_a_checkpoint && part.slot != nullptr
                                           ? part.slot->side_in_file
                                           : side_for(loader_->layout, family);
    // A program that renames a denoiser drops the layers that its own table lacks.
    const bool is_new_denoiser = part.is_relative() && family.purpose == Purpose::denoiser;
    if (wanted && part.side() != wanted &&
        (is_new_denoiser || loader_->takes(family) != Takes::either)) {
      find("{} needs {}'s {} names, and these are the {} ones", target_.title, family.title,
           family.naming(*wanted)->name, part.naming->name);
    } else if (is_new_denoiser && !loader_->runs_new_denoisers && !says_what_it_is()) {
      find("{} runs {}, which has no place for {}; if it runs this relative too, leave out --for",
           target_.title, family.title, quote_some(part.strangers));
    }
    const bool has_usual_prefix = loader_->container == Container::file &&
                                  family.purpose != Purpose::denoiser &&
                                  part.prefix == family.prefix;
    if (&part == &parts_.front() && !loader_->prefixes.empty() &&
        !lists(loader_->prefixes, part.prefix) && !has_usual_prefix) {
      find("{} does not look under the prefix {}", target_.title, quote(part.prefix));
    }
    // `name_in` gives an empty name the optional prefix only if the model's names lack it.
    if (const std::string left_out = name_in(part, model_, part.prefix);
        !left_out.empty() && parts_.size() == 1 && target_.name == "comfyui") {
      find("{} needs {} before each name", target_.title, quote(left_out));
    }
    check_needs(part);
    if (loader_->needs_hyperparameters && part.side() == wanted) check_nothing_is_surplus(part);
  }

  void check_needs(const Part& part) {
    const Family& family = *part.family;
    const Facts facts(family, model_, {}, part.prefix);
    for (const auto& [what, formula] : family.program(target_.name).needs) {
      if (!is_true(facts(formula))) find("{} needs {}", target_.title, what);
    }
    if (loader_->layout == "original" && is_true(facts(family.single_file.respell))) {
      find("{} needs another spelling of {}'s original names", target_.title, family.title);
    }
  }

  void check_nothing_is_missing() {
    for (const Part& part : parts_) {
      const Strings missing = missing_layers(model_, parts_, part);
      if (missing.empty()) continue;
      find("{} needs the whole model, and this one lacks {}", target_.title, quote_some(missing));
    }
  }

  void check_nothing_is_surplus(const Part& part) {
    const NameMap map(Facts(*part.family, model_, {}, part.prefix));
    for (const NamedTensor& entry : model_.tensors()) {
      if (loader_->is_ggml && !map.empty() && entry.name != llamacpp::rope_tensor &&
          !map.find(part.side(), entry.name)) {
        find_in(entry.name, "refuses a tensor that it has no use for");
      }
    }
  }

  void check_tensors() {
    for (const NamedTensor& entry : model_.tensors()) {
      const Tensor& tensor = entry.tensor;
      const std::string& name = entry.name;
      if (tensor.encoding() != nullptr && !decodes(*loader_, *tensor.encoding())) {
        find_in(name,
                fmt::format("does not decode {}, so --type must replace it", tensor.stored_type()));
      }
      if (!knows_type(*loader_, tensor.dtype())) {
        find_in(name,
                fmt::format("does not know {}, so --type must replace it or --exclude leave it out",
                            tensor.stored_type()));
      }
      if (const auto why =
              objection(*loader_, recognition_.of(entry), tensor.dtype(), tensor.shape());
          !why.empty()) {
        find_in(name, fmt::format("{}, but these are {}", why, tensor.stored_type()));
      }
      if (name.size() > loader_->longest_name) {
        find_in(name, fmt::format("takes names of at most {} bytes", loader_->longest_name));
      }
      if (const auto weight = missing_weight(entry)) {
        find_in(*weight, "needs weights that are missing, and that only the original has");
      }
    }
  }

  /// ComfyUI-GGUF's converter sets five-dimensional weights aside, for a step that some skip. Their
  /// biases stay.
  std::optional<std::string> missing_weight(const NamedTensor& bias) const {
    if (!bias.name.ends_with(".bias")) return std::nullopt;
    const Part* owner = owner_of(bias.name, parts_);
    const std::string layer = bias.name.substr(0, bias.name.rfind("bias"));
    const bool is_an_activation = bias.tensor.shape().size() > 1 || layer.ends_with("act_fn.");
    if (owner == nullptr || owner->family->purpose != Purpose::denoiser || is_an_activation ||
        model_.find(layer + "weight") != nullptr || model_.find(layer + "scale") != nullptr) {
      return std::nullopt;
    }
    return layer + "weight";
  }

  void check_scales_are_applied() {
    const ScaleReach reach(model_, parts_);
    for (const NamedTensor& entry : model_.tensors()) {
      if (entry.tensor.encoding() == nullptr) continue;
      const ScaleFate fate = reach.of(entry, recognition_.of(entry), entry.tensor.stored_type());
      if (fate == ScaleFate::ignored) {
        find_in(entry.name, "holds these weights in plain layers, which ignore their scales");
      } else if (fate == ScaleFate::lost) {
        find_in(entry.name, "drops the scales of weights that are not in its own names");
      } else if (fate == ScaleFate::misshapen) {
        find_in(entry.name,
                "tells the architecture by the widths of these weights, which are packed");
      }
    }
  }

  void check_shapes() {
    for (const auto& [name, shape] : lost_shapes(model_, parts_)) {
      if (loader_->needs_true_ranks) {
        find_in(name, "needs dimensions that ggml has dropped or folded");
      }
    }
    // stable-diffusion.cpp has a second reader for what ggml refuses, but that one cannot skip
    // lists.
    const bool has_lists = std::ranges::any_of(
        model_.metadata, [](const auto& entry) { return type_name(entry.second).ends_with("[]"); });
    const bool reads_any_rank = !loader_->is_ggml || (!loader_->is_for_text && !has_lists &&
                                                      storage_.stored_shapes.empty());
    for (const NamedTensor& entry : model_.tensors()) {
      const Shape& shape = entry.tensor.shape();
      const auto recorded = storage_.stored_shapes.find(entry.name);
      const Shape& stored = recorded == storage_.stored_shapes.end() ? shape : recorded->second;
      if (stored.size() > gguf::highest_ggml_rank && !reads_any_rank) {
        find_in(entry.name, "cannot read more than four dimensions in this file");
      }
      const bool is_folded = loader_->is_ggml && stored.size() == gguf::highest_ggml_rank &&
                             shape.size() > stored.size();
      if (stored != shape && !loader_->honours_recorded_shapes && !is_folded) {
        find_in(entry.name,
                "ignores the record of the true shape of tensors that are stored in another");
      }
    }
  }

  void check_metadata() {
    const Metadata& metadata = model_.metadata;
    const std::string architecture = text_at(metadata, llamacpp::architecture_key);
    // ComfyUI tells image models by their names if the file does not say.
    const bool is_detected =
        !parts_.empty() && !loader_->is_for_text && lists({"", "pig", "cow"}, architecture);
    const bool is_refused =
        !loader_->architectures.empty()
            ? !is_detected && !loader_->knows_architecture(
                                  architecture, parts_.empty() ? nullptr : parts_.front().family)
            : loader_->needs_hyperparameters && architecture.empty();
    if (is_refused) {
      return find(
          "{} does not know the general.architecture {}{}", target_.title, quote(architecture),
          parts_.empty() ? "; describe the model with --family, or name one with --set" : "");
    }
    if (parts_.empty() || parts_.front().naming->name != "llamacpp") return;
    const Family& family = *parts_.front().family;
    if (loader_->needs_hyperparameters) {
      for (const std::string& fault : llamacpp::faulty_keys(family, metadata)) find("{}", fault);
    }
    if (target_.name == "transformers") check_transformers_reads_the_settings(family, architecture);
    if (family.program(target_.name).needs_tokenizer) check_tokenizer();
    const Json config = llamacpp::config_from_metadata(family, model_);
    if (const auto heads = loader_->fixed_heads;
        heads && architecture == "llama" &&
        (field_of(config, "num_attention_heads") != heads->first ||
         field_of(config, "num_key_value_heads") != heads->second)) {
      find("{} would scramble any Llama but one with {} heads and {} key heads; write safetensors",
           target_.title, heads->first, heads->second);
    }
  }

  /// transformers builds its config from the metadata, and takes defaults for what it cannot map.
  void check_transformers_reads_the_settings(const Family& family,
                                             const std::string& architecture) {
    const bool is_umt5_encoder = family.name == "umt5" && architecture == "t5encoder";
    const bool is_t5 = architecture.starts_with("t5") && !is_umt5_encoder;
    if (is_t5 || model_.find(llamacpp::rope_tensor) != nullptr ||
        model_.metadata.contains(architecture + ".rope.scaling.type")) {
      find(
          "transformers does not read {} from a GGUF, and would compute something else; write a "
          "folder, or leave out --for and pass config= to from_pretrained",
          is_t5 ? "T5's activation" : "the scaling of positions");
    }
  }

  void check_tokenizer_tensor() {
    const std::string name = missing_tokenizer_tensor(model_, parts_);
    if (name.empty()) return;
    find("{} needs the tokenizer in the file, as {}; --like FOLDER supplies one", target_.title,
         quote(name));
  }

  void check_tokenizer() {
    const auto has = [&](std::string_view name) {
      return model_.metadata.contains(llamacpp::tokenizer_key(name));
    };
    if (!has("model") || !has("tokens")) {
      return find("{} needs the tokenizer in the file; --like FOLDER supplies one", target_.title);
    }
    if (text_at(model_.metadata, llamacpp::tokenizer_key("model")) != "gpt2") return;
    if (!loader_->needs_hyperparameters) return;  // ComfyUI-GGUF reads only the tokens.
    if (!has("merges")) find("the tokenizer has no merges; --like FOLDER supplies them");
    if (!has("pre")) {
      find(
          "{} would split text wrongly, as nothing names the tokenizer's pattern; pass --set "
          "{}=NAME",
          target_.title, llamacpp::tokenizer_key("pre"));
    }
  }

  const Target& target_;
  const Model& model_;
  const Storage& storage_;
  const Recognition& recognition_;
  const std::vector<Part>& parts_;
  const Loader* loader_;
  std::vector<std::string> findings_;
  std::map<std::string, std::vector<std::string>> by_tensor_;
};

/// Whether the model's family says which programs run it.
bool names_its_programs(const Recognition& recognition) {
  if (recognition.parts().empty()) return false;
  const Part& main = recognition.parts().front();
  return !main.is_relative() && !main.family->programs.empty();
}

}  // namespace

Strings obstacles(const Target& target, const Recognition& recognition, const Storage& storage) {
  return Checker(target, recognition, storage).run();
}

Strings targets_that_load(const Recognition& recognition, const Storage& storage) {
  Strings names;
  if (!names_its_programs(recognition)) return names;
  for (const Target& target : targets()) {
    if (obstacles(target, recognition, storage).empty()) names.emplace_back(target.name);
  }
  return names;
}

Strings cautions(const Target& target, const Recognition& recognition, const Storage& storage) {
  Strings found;
  if (!names_its_programs(recognition)) {
    found.push_back(fmt::format(
        "the family is not built in, so only the general rules of {} were checked", target.title));
  }
  const std::string version = comfyui_version_note(recognition);
  if (!version.empty() && target.name == "comfyui") found.push_back(version);
  if (!version.empty() && target.name == "diffusers") {
    found.emplace_back(
        "it needs diffusers 0.44 or later; pass a ComfyQuantizationConfig to from_single_file");
  }
  if (storage.container() == Container::gguf && target.name == "comfyui") {
    const Metadata& metadata = recognition.model().metadata;
    if (text_at(metadata, llamacpp::architecture_key) == "gemma3") {
      found.emplace_back("it needs a ComfyUI-GGUF of 2026 or later; older ones refuse Gemma 3");
    } else if (!stored_config(metadata).empty()) {
      found.emplace_back(
          "it needs a ComfyUI-GGUF of 2026 or later; older ones ignore the settings in the "
          "metadata 'config'");
    }
  }
  if (storage.container() == Container::gguf && target.name == "diffusers") {
    found.emplace_back(
        "diffusers reads no config from a GGUF; pass config= to from_single_file, which a folder "
        "written with --format gguf has");
  }
  return found;
}

}  // namespace weightcast
