// Writes adapters in kohya's dialect, and in ComfyUI's, which differs only in prefixes and dots.

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "adapters/factors.h"
#include "adapters/keys.h"
#include "adapters/write/write.h"
#include "families/roles.h"

namespace weightcast::adapters {
namespace {

class ModuleWriter {
 public:
  ModuleWriter(Model& model, std::string stem, const Patch& patch)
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
    put(Piece::up, with_axes(scale_in_alpha(change.up), change.down.shape().size()));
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

  /// Writes the module's alpha and returns the factor to store. The scale goes into the factor if
  /// alpha cannot hold it: readers ignore alpha without a rank, and disagree about an alpha of 0.
  /// Alpha is F32, as BF16 would turn 257 into 256.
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

/// ComfyUI calls the `scale` of Flux's norms a weight, and leaves that of other models as it is.
std::string with_scale_as_in_comfyui(const std::string& name, const Patch& patch) {
  if (name.ends_with("_norm.scale")) return module_of(name);
  const bool lost_it =
      patch.label.ends_with("norm.scale") && name.ends_with("norm") && !name.ends_with("_norm");
  return lost_it ? name + ".scale" : name;
}

/// Spells what stands before the suffixes of one owner's keys.
class Stems {
 public:
  Stems(Owner owner, const Dialect& dialect, const Namer& namer, const KeyStyle& style)
      : dialect_(dialect), style_(style) {
    if (is_text(owner)) choose_text_prefixes(owner, namer);
  }

  std::string of(const Patch& patch) const {
    if (style_.keeps_labels) return with_scale_as_in_comfyui(patch.label, patch);
    const std::string name = with_scale_as_in_comfyui(patch.module, patch);
    if (!style_.prefix.empty()) return style_.prefix + name;
    // ComfyUI reads both spellings from one file, and has only its own for some tensors.
    if (!dialect_.is_flat || (!patch.is_flat && !has_flat_key(name, patch))) return dotted_ + name;
    const bool has_wrapper = name.starts_with(wrapper_);
    return flat_ + flattened(name.substr(has_wrapper ? wrapper_.size() : 0));
  }

 private:
  void choose_text_prefixes(Owner owner, const Namer& namer) {
    const Family* pipeline = namer.family(Owner::denoiser);
    const Family* own = namer.family(owner);
    const bool has_second = pipeline != nullptr && pipeline->slot("text_encoder_2") != nullptr;
    is_clip_ = own != nullptr && own->name == "clip";
    // Under this prefix ComfyUI finds any encoder but CLIP, whatever it calls that encoder.
    dotted_ = "text_encoders.transformer.";
    if (owner == Owner::t5) {
      const bool is_umt5 = own != nullptr && own->name == "umt5";
      const bool is_t5xxl = !is_umt5 && (pipeline == nullptr || has_second);
      flat_ = is_t5xxl ? "lora_te3_" : "";
      if (is_t5xxl) dotted_ = "text_encoders.t5xxl.transformer.";
    } else if (!is_clip_) {
      flat_ = "lora_te_";
      wrapper_ = "model.";
    } else if (owner == Owner::clip_g) {
      flat_ = "lora_te2_";
      dotted_ = "text_encoders.clip_g.transformer.";
    } else {
      const bool is_alone =
          pipeline != nullptr ? !has_second : !namer.has(Owner::clip_g) && !namer.has(Owner::t5);
      flat_ = is_alone ? "lora_te_" : "lora_te1_";
      const bool is_sd2 = pipeline != nullptr && pipeline->name == "sd2";
      dotted_ = fmt::format("text_encoders.{}.transformer.", is_sd2 ? "clip_h" : "clip_l");
    }
  }

  /// ComfyUI has no flat key for a parameter, or for CLIP's norms and tables.
  bool has_flat_key(const std::string& name, const Patch& patch) const {
    static const Pattern clip_layer(R"(\.(self_attn\.\w+_proj|mlp\.fc[12])$)");
    static const Pattern no_layer(R"((\.scale|\.modulation|scale_shift_table)$)");
    if (is_clip_) {
      return clip_layer.found_in(name) || (name == "text_projection" && flat_ != "lora_te_");
    }
    const bool has_weight = patch.is_layer || patch.is_bias || role_of_layer(name) == Role::norm;
    return !flat_.empty() && has_weight && !no_layer.found_in(name);
  }

  const Dialect& dialect_;
  const KeyStyle& style_;
  std::string flat_ = "lora_unet_";
  std::string dotted_ = "diffusion_model.";
  /// The start of a name that its flat key leaves out.
  std::string_view wrapper_;
  bool is_clip_ = false;
};

Tensor shape_tensor(const Shape& shape) {
  const std::span bytes = std::as_bytes(std::span(shape));
  return Tensor::from_bytes(DType::I64, {shape.size()}, {bytes.begin(), bytes.end()});
}

}  // namespace

Model write_lycoris(const PatchesByOwner& patches, const Dialect& dialect, const Namer& namer,
                    const std::map<Owner, KeyStyle>& styles) {
  const Family* pipeline = namer.family(Owner::denoiser);
  const auto replaces = [](const Patch& patch) {
    return std::holds_alternative<Replacement>(patch.change);
  };
  Model model;
  for (const auto& [owner, own_patches] : patches) {
    const Stems stems(owner, dialect, namer, styles.at(owner));
    // ComfyUI widens a layer only if it is told the new shape. Other readers of kohya's dialect
    // stop at that key, but they cannot load a control LoRA, which replaces norms, in any case.
    const bool tells_shapes =
        pipeline != nullptr && (!dialect.is_flat || std::ranges::any_of(own_patches, replaces));
    for (const Patch& patch : own_patches) {
      const std::string stem = stems.of(patch);
      ModuleWriter(model, stem, patch).write();
      if (tells_shapes && !patch.is_bias && may_widen(*pipeline, patch.module)) {
        model.add(stem + std::string(suffix_of(Piece::redundant)),
                  shape_tensor(shape_of(patch.change)));
      }
    }
  }
  return model;
}

}  // namespace weightcast::adapters
