#include <algorithm>
#include <map>
#include <set>

#include "adapters/combine.h"
#include "adapters/dialects.h"
#include "adapters/factors.h"
#include "adapters/keys.h"
#include "adapters/peft_config.h"
#include "core/fail.h"
#include "core/text.h"
#include "families/side_files.h"
#include "transforms/rows.h"

namespace weightcast::adapters {
namespace {

/// With as many trailing 1s as make it `rank`.
Tensor with_rank(const Tensor& tensor, std::size_t rank) {
  Shape shape = tensor.shape();
  shape.resize(std::max(rank, shape.size()), 1);
  return tensor.reshaped(shape);
}

Tensor along_axis(const Tensor& vector, std::size_t axis, std::size_t rank) {
  Shape shape(rank, 1);
  shape[axis] = vector.elements();
  return vector.reshaped(shape);
}

Product padded(const Product& product, std::uint64_t rank) {
  if (product.rank() == rank) return product;
  Shape shape = product.down.shape();
  shape.front() = rank - product.rank();
  return {
      join_columns({product.up, zeros(product.up.dtype(), {rows_of(product.up), shape.front()})}),
      join_rows({product.down, zeros(product.down.dtype(), shape)})};
}

/// kohya's spelling, which ComfyUI shares.
class LycorisWriter {
 public:
  LycorisWriter(Model& model, std::string stem, const Patch& patch)
      : model_(model), stem_(std::move(stem)), patch_(patch) {}

  void write() {
    std::visit(*this, patch_.change);
    if (const auto& magnitude = patch_.magnitude) {
      put(Piece::lycoris_magnitude, along_axis(magnitude->lengths, magnitude->is_per_input ? 1 : 0,
                                               shape_of(patch_.change).size()));
    }
  }

  void operator()(const Product& change) {
    put(Piece::down, change.down);
    put(Piece::up, with_rank(scale_in_alpha(change.up), change.down.shape().size()));
  }

  void operator()(const Hadamard& change) {
    put(Piece::hada_1a, scale_in_alpha(change.first.up));
    put(Piece::hada_1b, as_matrix(change.first.down));
    put(Piece::hada_2a, change.second.up);
    put(Piece::hada_2b, as_matrix(change.second.down));
  }

  void operator()(const Kronecker& change) {
    if (const auto* left = std::get_if<Product>(&change.left)) {
      put(Piece::lokr_1a, scale_in_alpha(left->up));
      put(Piece::lokr_1b, left->down);
    } else {
      put(Piece::lokr_1, scale_in_alpha(std::get<Dense>(change.left).values));
    }
    if (const auto* right = std::get_if<Product>(&change.right)) {
      put(Piece::lokr_2a, right->up);
      put(Piece::lokr_2b, as_matrix(right->down));
    } else {
      put(Piece::lokr_2, std::get<Dense>(change.right).values);
    }
  }

  void operator()(const Dense& change) {
    put(patch_.is_bias ? Piece::diff_bias : Piece::diff, times(change.values, patch_.scale));
  }

  void operator()(const Replacement& change) { put(Piece::set_weight, change.values); }

 private:
  void put(Piece piece, const Tensor& tensor) {
    model_.add(stem_ + std::string(suffix_of(piece)), own(tensor));
  }

  /// Returns the factor, which takes the scale itself where an alpha cannot: with no rank readers
  /// ignore it, and they disagree about 0. It is F32, as BF16 would turn 257 into 256.
  Tensor scale_in_alpha(const Tensor& factor) {
    const auto rank = static_cast<double>(rank_of(patch_.change));
    const bool holds_it = rank > 0 && patch_.scale != 0;
    const std::array alpha{
        static_cast<float>(holds_it ? patch_.scale * rank : std::max(rank, 1.0))};
    put(Piece::alpha, from_floats({}, alpha));
    return holds_it ? factor : times(factor, patch_.scale);
  }

  Model& model_;
  std::string stem_;
  const Patch& patch_;
};

class Writer {
 public:
  Writer(const Dialect& dialect, const Namer& namer, const Json& peft_config,
         std::set<Owner> owners)
      : dialect_(dialect), namer_(namer), peft_config_(peft_config), owners_(std::move(owners)) {}

  void add(Owner owner, std::vector<Patch> patches) {
    if (dialect_.has_lycoris) {
      for (const Patch& patch : patches) add_with_alpha(patch);
      return;
    }
    const bool drops_prefix =
        namer_.lacks_optional_prefix(owner) && dialect_.scales == Dialect::Scales::in_config;
    const std::string optional =
        drops_prefix ? namer_.family(owner)->description.value("optional_prefix", "") : "";
    for (Patch& patch : patches) {
      if (patch.module.starts_with(optional)) patch.module.erase(0, optional.size());
    }
    check_is_uniform(patches);
    if (dialect_.scales == Dialect::Scales::in_factors) fold_and_pad(patches);
    std::vector<const Patch*> all;
    for (const Patch& patch : patches) all.push_back(&patch);
    for (const Patch& patch : patches) add_as_peft(patch, patches);
    add_config(owner, peft_config_for(all, peft_config_));
  }

  Model finish() {
    if (!metadata_.empty()) model_.metadata[std::string(peft_config_key)] = dump_json(metadata_);
    return std::move(model_);
  }

 private:
  /// What a diffusers pipeline calls the owner.
  std::string component_of(Owner owner) const {
    const Family* pipeline = namer_.family(Owner::denoiser);
    if (owner == Owner::denoiser) {
      return pipeline != nullptr && pipeline->slot("unet") != nullptr ? "unet" : "transformer";
    }
    if (owner == Owner::t5 && pipeline != nullptr) {
      const auto is_t5 = [](const Slot& slot) { return slot.family.ends_with("t5"); };
      const auto slot = std::ranges::find_if(pipeline->slots, is_t5);
      if (slot != pipeline->slots.end()) return slot->component;
    }
    static constexpr std::array names{"", "", "text_encoder", "text_encoder_2", "text_encoder_2"};
    return owner == Owner::t5 && owners_.contains(Owner::clip_g)
               ? "text_encoder_3"
               : names[static_cast<std::size_t>(owner)];
  }

  void add_with_alpha(const Patch& patch) {
    struct Prefixes {
      std::string_view kohya;
      std::string_view comfyui;
    };
    static constexpr auto prefixes =
        std::to_array<Prefixes>({{"lora_unet_", "diffusion_model."},
                                 {"lora_unet_", "diffusion_model."},
                                 {"lora_te1_", "text_encoders.clip_l.transformer."},
                                 {"lora_te2_", "text_encoders.clip_g.transformer."},
                                 {"lora_te3_", "text_encoders.t5xxl.transformer."}});
    Prefixes prefix = prefixes[static_cast<std::size_t>(patch.owner)];
    const Family* pipeline = namer_.family(Owner::denoiser);
    const bool has_one_encoder =
        pipeline != nullptr ? pipeline->slot("text_encoder_2") == nullptr
                            : !owners_.contains(Owner::clip_g) && !owners_.contains(Owner::t5);
    if (patch.owner == Owner::text && has_one_encoder) prefix.kohya = "lora_te_";
    if (patch.owner == Owner::text && pipeline != nullptr && pipeline->name == "sd2") {
      prefix.comfyui = "text_encoders.clip_h.transformer.";
    }
    const std::string stem = dialect_.is_flat
                                 ? fmt::format("{}{}", prefix.kohya, flattened(patch.module))
                                 : fmt::format("{}{}", prefix.comfyui, patch.module);
    LycorisWriter(model_, stem, patch).write();
    const Shape shape = shape_of(patch.change);
    if (!dialect_.is_flat && !patch.is_bias && pipeline != nullptr &&
        may_widen(*pipeline, patch.module)) {
      const std::span bytes = std::as_bytes(std::span(shape));
      model_.add(stem + std::string(suffix_of(Piece::redundant)),
                 Tensor::from_bytes(DType::I64, {shape.size()}, {bytes.begin(), bytes.end()}));
    }
  }

  /// PEFT has one switch for DoRA, and adds to a bias only through a pair of factors.
  static void check_is_uniform(const std::vector<Patch>& patches) {
    std::set<bool> has_magnitude;
    for (const Patch& patch : patches) {
      if (std::holds_alternative<Product>(patch.change)) {
        has_magnitude.insert(patch.magnitude.has_value());
      }
    }
    if (has_magnitude.size() > 1) {
      fail<UnsupportedError>(
          "only some of its modules are DoRA, which this dialect cannot say; write kohya or "
          "comfyui");
    }
  }

  static const Patch* factors_of(const std::string& module, const std::vector<Patch>& patches) {
    const auto found = std::ranges::find_if(patches, [&](const Patch& patch) {
      return patch.module == module && std::holds_alternative<Product>(patch.change);
    });
    return found == patches.end() ? nullptr : &*found;
  }

  /// Readers of these dialects go wrong where scales or ranks differ between modules.
  static void fold_and_pad(std::vector<Patch>& patches) {
    std::uint64_t rank = 0;
    for (const Patch& patch : patches) rank = std::max(rank, rank_of(patch.change));
    for (Patch& patch : patches) {
      if (const auto* product = std::get_if<Product>(&patch.change)) {
        patch.change = padded(folded(*product, patch.scale), rank);
        patch.scale = 1;
      }
    }
  }

  std::string peft_prefix(Owner owner) const {
    const std::string component = component_of(owner);
    if (dialect_.scales == Dialect::Scales::in_config) {
      return (owners_.size() > 1 ? component + "/" : "") + "base_model.model.";
    }
    // Without a prefix, the oldest loaders of attention processors take it too.
    const bool is_bare =
        component.empty() ||
        (!dialect_.has_dora && owners_ == std::set{Owner::denoiser} && component == "unet");
    return is_bare ? "" : component + ".";
  }

  void add_as_peft(const Patch& patch, const std::vector<Patch>& patches) {
    const std::string stem = peft_prefix(patch.owner) + patch.module;
    const auto put = [&](std::string_view suffix, const Tensor& tensor) {
      model_.add(stem + std::string(suffix), own(tensor));
    };
    if (const auto* whole = std::get_if<Replacement>(&patch.change)) {
      const bool is_wrapped = factors_of(patch.module, patches) != nullptr;
      return put(
          fmt::format("{}.{}", is_wrapped ? ".base_layer" : "", patch.is_bias ? "bias" : "weight"),
          whole->values);
    }
    if (const auto* bias = std::get_if<Dense>(&patch.change)) {
      // PEFT scales it as it does the factors.
      const double scale = factors_of(patch.module, patches)->scale;
      return put(".lora_B.bias", times(bias->values, scale == 0 ? 0 : patch.scale / scale));
    }
    const auto product =
        std::get<Product>(patch.is_embedding ? turned(patch.change) : patch.change);
    const std::size_t rank = product.down.shape().size();
    if (!dialect_.has_dora) return add_as_processor(stem, patch, product);
    put(patch.is_embedding ? ".lora_embedding_A" : ".lora_A.weight", product.down);
    put(patch.is_embedding ? ".lora_embedding_B" : ".lora_B.weight", with_rank(product.up, rank));
    if (patch.magnitude) {
      put(".lora_magnitude_vector",
          rank > 2 ? along_axis(patch.magnitude->lengths, 1, rank) : patch.magnitude->lengths);
    }
  }

  void add_as_processor(const std::string& stem, const Patch& patch, const Product& product) {
    static const Pattern projection(
        R"(^(.*\.(?:attn\d?|attentions\.\d+))\.(to_[qkv]|to_out|add_[kv]_proj)(?:\.0)?$)");
    std::string name = stem + (is_text(patch.owner) ? ".lora_linear_layer" : ".lora");
    if (const auto found = projection.groups_in(stem)) {
      name = fmt::format("{}.processor.{}_lora", (*found)[0], (*found)[1]);
    }
    model_.add({name + ".down.weight", own(product.down), {}, true});
    model_.add(
        {name + ".up.weight", own(with_rank(product.up, product.down.shape().size())), {}, true});
  }

  void add_config(Owner owner, Json config) {
    const std::string component = component_of(owner);
    if (dialect_.scales == Dialect::Scales::in_config) {
      const bool is_alone = owners_.size() == 1;
      if (!is_alone) model_.components.push_back({component});
      model_.side_files.push_back(
          json_file(path_from_text(is_alone ? "" : component) / peft_config_file, config));
    } else if (dialect_.has_dora) {
      // PEFT matches the ends of names, and only some versions of transformers have this start.
      const Family* family = namer_.family(owner);
      const std::string optional =
          family != nullptr ? family->description.value("optional_prefix", "") : "";
      for (Json& module : config["target_modules"]) {
        const auto name = module.get<std::string>();
        if (name.starts_with(optional)) module = name.substr(optional.size());
      }
      for (const auto& [field, value] : config.items()) {
        metadata_[component.empty() ? field : fmt::format("{}.{}", component, field)] = value;
      }
    }
  }

  const Dialect& dialect_;
  const Namer& namer_;
  const Json& peft_config_;
  std::set<Owner> owners_;
  Model model_;
  Json metadata_;
};

}  // namespace

Model write_adapter(const std::vector<Patch>& patches, const Dialect& dialect, const Namer& namer,
                    const Json& peft_config) {
  std::map<Owner, std::vector<Patch>> by_owner;
  std::set<Owner> owners;
  for (const Patch& patch : patches) {
    by_owner[patch.owner].push_back(patch);
    owners.insert(patch.owner);
  }
  Writer writer(dialect, namer, peft_config, std::move(owners));
  for (auto& [owner, own_patches] : by_owner) writer.add(owner, std::move(own_patches));
  return writer.finish();
}

}  // namespace weightcast::adapters
