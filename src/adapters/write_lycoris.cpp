// kohya's spelling, which ComfyUI shares but for its prefixes and dots.

#include <algorithm>
#include <array>

#include "adapters/factors.h"
#include "adapters/keys.h"
#include "adapters/write.h"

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

/// `pipeline` is the family of the denoiser, or null.
std::string prefix_for(Owner owner, const Dialect& dialect, const Family* pipeline,
                       const PatchesByOwner& patches) {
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
  Prefixes prefix = prefixes[static_cast<std::size_t>(owner)];
  const bool has_one_encoder =
      pipeline != nullptr ? pipeline->slot("text_encoder_2") == nullptr
                          : !patches.contains(Owner::clip_g) && !patches.contains(Owner::t5);
  if (owner == Owner::text && has_one_encoder) prefix.kohya = "lora_te_";
  if (owner == Owner::text && pipeline != nullptr && pipeline->name == "sd2") {
    prefix.comfyui = "text_encoders.clip_h.transformer.";
  }
  return std::string(dialect.is_flat ? prefix.kohya : prefix.comfyui);
}

Tensor shape_tensor(const Shape& shape) {
  const std::span bytes = std::as_bytes(std::span(shape));
  return Tensor::from_bytes(DType::I64, {shape.size()}, {bytes.begin(), bytes.end()});
}

}  // namespace

Model write_lycoris(const PatchesByOwner& patches, const Dialect& dialect, const Namer& namer) {
  const Family* pipeline = namer.family(Owner::denoiser);
  Model model;
  for (const auto& [owner, own_patches] : patches) {
    const std::string prefix = prefix_for(owner, dialect, pipeline, patches);
    for (const Patch& patch : own_patches) {
      const std::string stem = prefix + (dialect.is_flat ? flattened(patch.module) : patch.module);
      ModuleWriter(model, stem, patch).write();
      // ComfyUI widens a layer only if it is told the new shape.
      if (!dialect.is_flat && !patch.is_bias && pipeline != nullptr &&
          may_widen(*pipeline, patch.module)) {
        model.add(stem + std::string(suffix_of(Piece::redundant)),
                  shape_tensor(shape_of(patch.change)));
      }
    }
  }
  return model;
}

}  // namespace weightcast::adapters
