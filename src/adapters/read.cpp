// Reads an adapter of any dialect into patches: groups its tensors by module, and finds each
// module's scale.

#include <algorithm>
#include <array>
#include <cfloat>
#include <map>
#include <set>
#include <tuple>

#include "adapters/adapter.h"
#include "adapters/header_scales.h"
#include "adapters/module_tensors.h"
#include "adapters/peft_config.h"
#include "adapters/usable.h"
#include "core/fail.h"
#include "core/text/text.h"
#include "families/layouts/qkv_order.h"
#include "families/layouts/translate.h"
#include "formats/table.h"
#include "transforms/amended.h"
#include "transforms/rows.h"
#include "weightcast/values.h"

namespace weightcast::adapters {
namespace {

/// The first LoRA trainer, cloneofsimo's, saved a bare list or numbered keys.
bool is_nameless(const Model& model) {
  static const Pattern numbered(R"(^(\w+:\d+:(up|down)|0)$)");
  const auto is_thin = [](const Tensor* tensor) {
    return tensor != nullptr && tensor->shape().size() >= 2 &&
           tensor->shape()[0] > tensor->shape()[1];
  };
  return std::ranges::any_of(model.tensors(), [&](const NamedTensor& entry) {
    if (!numbered.found_in(entry.name)) return false;
    const Tensor* down = model.find("1");
    return entry.name != "0" ||
           (is_thin(&entry.tensor) && down != nullptr && !down->shape().empty() &&
            down->shape()[0] == entry.tensor.shape()[1]);
  });
}

/// PEFT saves a module that it trained whole under up to three names.
bool is_spare_copy(const Model& model, const std::string& name) {
  static const Pattern copy(R"(^(.+)\.(original_module|modules_to_save(?:\.[^.]+)?)(\.[^.]+)$)");
  const auto found = copy.groups_in(name);
  return found && ((*found)[1] == "original_module" ||
                   model.find(fmt::format("{}{}", (*found)[0], (*found)[2])) != nullptr);
}

class Reader {
 public:
  Reader(const Model& model, std::optional<double> alpha)
      : model_(model), alpha_(alpha), configs_(peft_configs_of(model)), header_(model.metadata) {}

  Adapter read() {
    take_configs();
    for (const NamedTensor& entry : model_.tensors()) sort_in(entry);
    check_modules_are_understood();
    for (const std::string& stem : order_) {
      located("module " + quote(stem), [&] { add_patches(stem, modules_.at(stem)); });
    }
    if (adapter_.patches.empty()) fail<FormatError>("it is no LoRA: it has no pair of factors");
    check_few_per_tensor();
    name_dialect();
    return std::move(adapter_);
  }

 private:
  /// A module's config, which may be null, and its name there.
  struct Configured {
    const PeftConfig* config;
    std::string_view module;
  };

  void take_configs() {
    adapter_.alteration = text_at(model_.metadata, alteration_key);
    for (const auto& [component, config] : configs_) {
      config.require_supported();
      adapter_.peft_config = config.fields();
      if (adapter_.alteration.empty()) adapter_.alteration = config.alteration();
    }
  }

  void sort_in(const NamedTensor& entry) {
    static const Pattern embedding(R"(^(bundle_emb\.|(emb_params|clip_l|clip_g)$))");
    static const Pattern for_training(R"(\.lora_(velora_embed|monteclora_sampler)\b)");
    if (embedding.found_in(entry.name)) {
      return adapter_.ignored.push_back({entry.name, "an embedding, which changes no weight"});
    }
    if (for_training.found_in(entry.name) || is_spare_copy(model_, entry.name)) return;
    const std::optional<Key> key = parse_key(entry.name);
    if (!key) return adapter_.unknown.push_back({entry.name, "no dialect has such a key"});
    is_old_ |= key->is_old;
    has_alphas_ |= key->piece == Piece::alpha;
    const auto [module, is_new] = modules_.try_emplace(std::string(key->stem));
    if (is_new) order_.push_back(module->first);
    located(tensor_label(entry.name), [&] { module->second.add(key->piece, stacked(entry)); });
  }

  Tensor stacked(const NamedTensor& entry) const {
    const std::optional<std::uint64_t> head_size = interleaved_head_size(entry.name);
    if (!head_size || text_at(model_.metadata, qkv_order_key) == "stacked") return entry.tensor;
    return reordered_qkv(entry.tensor, *head_size, false);
  }

  /// An unknown tensor in a known module may change what the factors mean, so it is refused.
  void check_modules_are_understood() const {
    for (const auto& [name, reason] : adapter_.unknown) {
      if (modules_.contains(name.substr(0, name.rfind('.')))) {
        fail<UnsupportedError>("{} belongs to an algorithm that weightcast does not apply",
                               tensor_label(name));
      }
    }
  }

  Configured config_of(const ModuleName& address) const {
    std::string_view module = address.module;
    auto config = configs_.find(address.component);
    if (config == configs_.end()) config = configs_.find("");
    if (config == configs_.end() && address.component.empty()) {
      // The metadata has a prefix that no dialect has, and the keys have it too, or have none.
      config = configs_.find(address.module.substr(0, module.find('.')));
      if (config != configs_.end()) {
        module.remove_prefix(std::min(module.size(), config->first.size() + 1));
      }
      if (configs_.size() == 1) config = configs_.begin();
    }
    return {config == configs_.end() ? nullptr : &config->second, module};
  }

  void add_patches(const std::string& stem, ModuleTensors& tensors) {
    const ModuleName address = parse_address(stem, configs_.contains(""));
    ++dialects_[address.dialect];
    if (!is_text(address.owner) && !address.component.empty()) denoisers_.insert(address.component);
    if (denoisers_.size() > 1) {
      fail<UnsupportedError>(
          "the file is for two models, {} and {}; take them apart, with --root or by their folders",
          quote(*denoisers_.begin()), quote(*denoisers_.rbegin()));
    }
    const std::size_t earlier = adapter_.patches.size();
    const auto patch_with = [&](Change change) {
      return Patch{.label = stem,
                   .owner = address.owner,
                   .module = address.module,
                   .is_flat = address.is_flat,
                   .change = std::move(change)};
    };
    const auto [config, module] = config_of(address);
    // PEFT saves a layer's own weight beside its factors, which are then added to that.
    for (const Piece piece :
         {Piece::set_weight, Piece::new_weight, Piece::new_parameter, Piece::new_bias}) {
      if (const std::optional<Tensor> values = tensors.take(piece)) {
        Patch& patch = adapter_.patches.emplace_back(patch_with(Replacement{*values}));
        patch.is_bias = piece == Piece::new_bias;
        patch.reaches_ties = config != nullptr && !config->trains_a_copy_of(module);
      }
    }
    if (const std::optional<Tensor> tokens = tensors.take(Piece::token_rows)) {
      if (config == nullptr) fail<FormatError>("only {} lists its tokens", peft_config_file);
      Patch& patch = adapter_.patches.emplace_back(patch_with(Replacement{*tokens}));
      patch.rows = config->tokens_of(module, rows_changed_by(patch.change));
      patch.reaches_ties = config->shares_tokens();
    }
    const bool is_embedding = tensors.has(Piece::embedding_down);
    if (std::optional<Change> change = tensors.take_factors()) {
      Patch patch = patch_with(*std::move(change));
      patch.is_embedding = is_embedding;
      add_factored(std::move(patch), address, tensors);
    }
    for (const Piece piece : {Piece::diff, Piece::diff_bias, Piece::diff_modulation}) {
      if (const std::optional<Tensor> values = tensors.take(piece)) {
        Patch& patch = adapter_.patches.emplace_back(patch_with(Dense{*values}));
        patch.is_bias = piece == Piece::diff_bias;
        patch.is_layer = piece != Piece::diff_modulation;
        if (!patch.is_layer) patch.module += patch.is_flat ? "_modulation" : ".modulation";
      }
    }
    tensors.take(Piece::redundant);
    if (tensors.take(Piece::alpha) && adapter_.patches.size() == earlier) {
      adapter_.unknown.push_back({stem + ".alpha", "an alpha without factors"});
    }
    if (!tensors.empty()) {
      fail<FormatError>("some of its tensors lack the factors that they go with");
    }
  }

  void add_factored(Patch patch, const ModuleName& address, ModuleTensors& tensors) {
    const Shape shape = shape_of(patch.change);
    const std::uint64_t rank = rank_of(patch.change);
    // Paddle's transposed factors of a square weight still multiply, but to a rank-by-rank matrix.
    if (is_old_ && rank > shape[0] && shape[0] == columns_of(shape)) {
      fail<FormatError>(
          "its rank, {}, is above the size of its weight; if Paddle wrote the file, pass "
          "--paddle-layout",
          rank);
    }
    const std::optional<Tensor> alpha = tensors.take(Piece::alpha);
    const auto [config, module] = config_of(address);
    if (alpha && (!alpha_ || rank == 0)) {
      patch.scale = scale_from(*alpha, rank);
    } else if (config != nullptr) {
      patch.scale = config->scale_of(module, rank, alpha_);
      patch.is_turned = config->flag("fan_in_fan_out") && !patch.is_embedding;
    } else {
      patch.scale = scale_without_config(address, rank);
    }
    patch.magnitude = tensors.take_magnitude(shape, patch.is_embedding);
    if (address.is_fused_qkv) return add_thirds(patch);
    adapter_.patches.push_back(patch);
    if (const std::optional<Tensor> bias = tensors.take(Piece::up_bias)) {
      if (patch.magnitude) fail<UnsupportedError>("it has both a magnitude and a bias");
      patch.change = Dense{*bias};
      patch.is_bias = true;
      adapter_.patches.push_back(patch);
    }
  }

  void add_thirds(const Patch& fused) {
    if (fused.magnitude) fail<UnsupportedError>("it has one magnitude for q, k and v together");
    const std::uint64_t rows = rows_changed_by(fused.change);
    if (rows % 3 != 0) fail<FormatError>("{} do not divide among q, k and v", counted(rows, "row"));
    std::uint64_t first = 0;
    for (const char* layer : {".to_q", ".to_k", ".to_v"}) {
      Patch& patch = adapter_.patches.emplace_back(fused);
      patch.module += layer;
      patch.change = with_rows(fused.change, [&](const Tensor& factor) {
        return slice_rows(factor, {first, rows / 3});
      });
      first += rows / 3;
    }
  }

  double scale_from(const Tensor& stored, std::uint64_t rank) {
    if (stored.elements() != 1) fail<FormatError>("its alpha is not one number");
    const double alpha = to_floats(decoded(stored)).front();
    if (alpha == 0 && rank > 0) {
      adapter_.notes.add(
          "took an alpha of 0 for the rank, as its trainer does; ComfyUI takes it for a scale of "
          "0");
    }
    return header_.of_stored_alpha(alpha, rank);
  }

  double scale_without_config(const ModuleName& address, std::uint64_t rank) {
    const bool needs_config = is_pefts_alone(address);
    if (needs_config && rank == 0) {
      fail<FormatError>("only {} has its rank, and so its scale", peft_config_file);
    }
    if (alpha_) return header_.of_alpha(*alpha_, rank);
    if (has_alphas_) return 1;
    Scale scale = header_.of_module(address, rank);
    if (!scale.value && scale.doubt.empty() && needs_config) {
      scale.doubt = fmt::format("the {} that PEFT saved with it is not there", peft_config_file);
    }
    if (adapter_.doubt.empty()) adapter_.doubt = scale.doubt;
    return scale.value.value_or(1);
  }

  /// Whether the scale can come only from PEFT's config. Diffusion trainers also publish single
  /// files with PEFT's keys and no config, which ComfyUI and diffusers apply at a scale of 1.
  bool is_pefts_alone(const ModuleName& address) const {
    const auto& files = model_.origin.files;
    return address.dialect == "peft" &&
           (!is_denoisers_ || (!files.empty() && files.front().stem() == peft_weights_stem));
  }

  /// One name has many spellings, and each patch of a tensor wraps the one before, so a file could
  /// otherwise nest sources without limit.
  void check_few_per_tensor() const {
    constexpr std::size_t most = 4;
    std::map<std::tuple<Owner, std::string, bool>, std::size_t> counts;
    for (const Patch& patch : adapter_.patches) {
      const Owner owner = is_text(patch.owner) ? patch.owner : Owner::unknown;
      if (++counts[{owner, flattened(patch.module), patch.is_bias}] > most) {
        fail<FormatError>("module {}: it is patched more than {} times", quote(patch.label), most);
      }
    }
  }

  void name_dialect() {
    adapter_.dialect =
        std::ranges::max_element(dialects_, {}, &decltype(dialects_)::value_type::second)->first;
    const bool is_paddle = is_paddles(model_.origin.format) ||
                           std::ranges::any_of(model_.tensors(), [](const NamedTensor& entry) {
                             return entry.is_linear == true;
                           });
    if (adapter_.dialect == "diffusers" && is_paddle) adapter_.dialect = "ppdiffusers";
  }

  const Model& model_;
  std::optional<double> alpha_;
  std::map<std::string, PeftConfig> configs_;
  HeaderScales header_;
  bool is_denoisers_ = std::ranges::any_of(model_.tensors(), [](const NamedTensor& entry) {
    return is_named_as_in_a_denoiser(entry.name);
  });
  std::map<std::string, ModuleTensors> modules_;
  std::vector<std::string> order_;
  std::map<std::string_view, std::size_t> dialects_;
  std::set<std::string> denoisers_;
  bool is_old_ = false;
  bool has_alphas_ = false;
  Adapter adapter_;
};

}  // namespace

bool looks_like_adapter(const Model& model) {
  static const Pattern factor(
      R"(^(?:(.*?)[._])?(?:lora[._]?(?:A|B|down|up|embedding_A)|lora[12]\.down|lora_linear_layer|hada_w1_a|lokr_w1(?:_a)?|diff|oft_blocks)(?:\.|$))");
  const auto lacks_its_weight = [&](const NamedTensor& entry) {
    // A quick test first, since every model that is inspected comes through here.
    if (entry.name.find("lo") == std::string::npos &&
        entry.name.find("hada") == std::string::npos && !entry.name.ends_with(".diff")) {
      return false;
    }
    const auto found = factor.groups_in(entry.name);
    if (!found) return false;
    const std::string layer(found->front());
    // SVDQuant keeps a low-rank branch beside each layer's codes.
    constexpr std::array endings{".weight", ".base_layer.weight", ".qweight"};
    return std::ranges::none_of(
        endings, [&](const char* ending) { return model.find(layer + ending) != nullptr; });
  };
  return std::ranges::any_of(model.tensors(), lacks_its_weight) || is_nameless(model);
}

Adapter read_adapter(const Model& model, std::optional<double> alpha) {
  if (alpha && !(*alpha > 0 && *alpha <= FLT_MAX)) {
    fail<UsageError>("--lora-alpha is a number above 0, not {}", *alpha);
  }
  return located(path_label(model.origin.path), [&] {
    if (is_nameless(model)) {
      fail<UnsupportedError>(
          "its factors are numbered and not named, as the first LoRA trainer saved them. Their "
          "layers follow from the order of the modules in the libraries of that time, which the "
          "file does not record, and a wrong guess would fit as well as the right one; load it "
          "with lora_diffusion and save it with names");
    }
    const auto is_factor = [](const NamedTensor& entry) {
      const std::optional<Key> key = parse_key(entry.name);
      return key && key->piece < Piece::new_weight;
    };
    if (std::ranges::none_of(model.tensors(), is_factor)) {
      fail<FormatError>(
          "it is no LoRA, as no tensor is named as a factor or a patch, and no embedding of one "
          "token for CLIP");
    }
    return Reader(model, alpha).read();
  });
}

}  // namespace weightcast::adapters
