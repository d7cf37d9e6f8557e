#include "adapters/write/renaming.h"

#include <algorithm>

#include "adapters/algebra/combine.h"
#include "adapters/keys.h"
#include "adapters/patterns.h"
#include "core/fail.h"

namespace weightcast::adapters {
namespace {

/// The naming of the models in the dialect's program.
Side naming_of_program(const Dialect& dialect) {
  return dialect.has_lycoris ? Side::native : Side::huggingface;
}

/// The naming of the programs that write the patch's prefix.
Side naming_of_prefix(const Patch& patch) {
  const std::string_view dialect = parse_address(patch.label, false).dialect;
  const bool is_native = dialect == "comfyui" || dialect == "bfl" || dialect == "xlabs" ||
                         (dialect == "kohya" && !patch.label.starts_with("lora_transformer_"));
  return is_native ? Side::native : Side::huggingface;
}

/// Whether the patch's label is a key of kohya's or ComfyUI's dialect, in a spelling that it has.
bool has_key_of(const Dialect& dialect, const Patch& patch) {
  static const Pattern kohya(R"(^lora_(unet|transformer|te\d?)_[^_])");
  static const Pattern comfyui(R"(^(diffusion_model|text_encoders)\.)");
  // The patch for a block's modulation has the label of the block.
  const std::string layer = flattened(patch.module.substr(patch.module.rfind('.') + 1));
  return dialect.has_lycoris && (dialect.is_flat ? kohya : comfyui).found_in(patch.label) &&
         flattened(patch.label).ends_with(layer);
}

/// Judges the names of one owner's patches.
class NameJudge {
 public:
  NameJudge(const Dialect& dialect, const Namer& namer, Owner owner)
      : dialect_(dialect),
        namer_(namer),
        family_(namer.family(owner)),
        alike_(Pattern::any_glob(rules().alike)),
        unloaded_(Pattern::any_glob(rules().unloaded)) {}

  const AdapterRules& rules() const {
    static const AdapterRules nothing;
    return family_ != nullptr ? family_->adapters : nothing;
  }

  /// Whether anything shows that the patch's name is one of that naming.
  bool is_in(Side side, const Patch& patch) const {
    if (alike_.found_in(flattened(patch.module))) return true;
    if (patch.side) {
      return patch.side == side || (patch.has_its_axes && family_->namings.size() == 1);
    }
    return naming_of_prefix(patch) == side ||
           (patch.has_its_axes && namer_.naming_of_base() == side);
  }

  /// Whether ComfyUI overlooks the patch's module when it stands under `prefix`.
  bool is_missed_under(const std::string& prefix, const Patch& patch) const {
    const auto& misses = family_->program("comfyui").lora_misses;
    return misses.contains(prefix) && Pattern::any_glob(misses.at(prefix)).found_in(patch.module);
  }

  std::string obstacle(const Patch& patch) const {
    if (patch.owner == Owner::unknown) {
      const bool is_beside_denoiser =
          parse_address(patch.label, false).dialect == "diffusers" && namer_.has(Owner::denoiser);
      return is_beside_denoiser && dialect_.has_lycoris
                 ? "it is for a component that the dialect has no prefix for"
                 : "";
    }
    return is_text(patch.owner) ? obstacle_in_text_encoder(patch) : obstacle_in_denoiser(patch);
  }

 private:
  std::string_view program() const { return dialect_.has_lycoris ? "ComfyUI" : "diffusers"; }

  std::string obstacle_in_denoiser(const Patch& patch) const {
    if (dialect_.scales == Dialect::Scales::in_factors && !rules().replaces_norms &&
        std::holds_alternative<Replacement>(patch.change)) {
      return "the dialect cannot replace a layer";
    }
    if (family_ != nullptr) {
      const Side wanted = side_for(dialect_, *family_);
      if (patch.side == wanted && namer_.has_row(patch, wanted)) return {};
    }
    if (dialect_.has_lycoris && unloaded_.found_in(flattened(patch.module))) {
      return "ComfyUI has another name for this layer, which weightcast does not know";
    }
    if (is_in(naming_of_program(dialect_), patch)) return {};
    const std::string remedy =
        fmt::format("write it as {}", dialect_.has_lycoris ? "diffusers" : "comfyui or kohya");
    if (family_ != nullptr && !rules().is_vague) {
      return fmt::format("weightcast does not know what {} calls this layer of {}; {}", program(),
                         family_->title, remedy);
    }
    return fmt::format(
        "its family is not known, so {0} may have another name for the layer; pass the model that "
        "{0} loads as --base, or {1}",
        program(), remedy);
  }

  /// Every program calls the layers of a known text encoder as transformers does.
  std::string obstacle_in_text_encoder(const Patch& patch) const {
    const bool is_clip = family_ != nullptr && family_->name == "clip";
    if (dialect_.scales == Dialect::Scales::in_factors && !is_clip && namer_.has(Owner::denoiser) &&
        parse_address(patch.label, false).dialect != "diffusers") {
      return "diffusers' pipelines load adapters into no text encoder but CLIP; write peft";
    }
    if (family_ != nullptr ||
        (!dialect_.has_lycoris && (patch.has_its_axes || is_in(Side::huggingface, patch)))) {
      return {};
    }
    return fmt::format("its text encoder is not known, nor what {} calls it; pass it as --base",
                       program());
  }

  const Dialect& dialect_;
  const Namer& namer_;
  const Family* family_;
  Pattern alike_;
  Pattern unloaded_;
};

Renaming unchanged(std::vector<Patch> patches, KeyStyle style) {
  std::vector<std::string> none(patches.size());
  return {std::move(patches), std::move(none), std::move(style)};
}

Renaming by_table(const Dialect& dialect, const Namer& namer, const NameJudge& judge,
                  std::vector<Patch> patches) {
  const Owner owner = patches.front().owner;
  if (const Family* family = namer.family(owner)) {
    patches =
        summed_by_tensor(namer.in_naming(side_for(dialect, *family), owner, std::move(patches)));
  }
  std::vector<std::string> obstacles;
  for (const Patch& patch : patches) obstacles.push_back(judge.obstacle(patch));
  return {std::move(patches), std::move(obstacles)};
}

}  // namespace

Renaming renamed_for(const Dialect& dialect, const Namer& namer, std::vector<Patch> patches,
                     bool prefers_own_keys) {
  const NameJudge judge(dialect, namer, patches.front().owner);
  const bool has_own_keys =
      std::ranges::all_of(patches, [&](const Patch& patch) { return has_key_of(dialect, patch); });
  if (has_own_keys && prefers_own_keys) {
    return unchanged(std::move(patches), {.keeps_labels = true});
  }

  const Strings& prefix = judge.rules().comfyui_prefix;
  const auto loads_under_prefix = [&](const Patch& patch) {
    // A vague family was told by diffusers' names, whatever prefix they have.
    return (judge.rules().is_vague || judge.is_in(Side::huggingface, patch)) && !patch.is_flat &&
           !patch.is_bias && patch.is_layer && !judge.is_missed_under(prefix.front(), patch);
  };
  if (dialect.name == "comfyui" && !prefix.empty() &&
      std::ranges::all_of(patches, loads_under_prefix)) {
    return unchanged(std::move(patches), {.prefix = prefix.front()});
  }

  if (!has_own_keys) return by_table(dialect, namer, judge, std::move(patches));
  try {
    Renaming result = by_table(dialect, namer, judge, patches);
    if (std::ranges::all_of(result.obstacles, &std::string::empty)) return result;
  } catch (const UnsupportedError&) {  // NOLINT(bugprone-empty-catch): they cannot be fused or cut.
  }
  return unchanged(std::move(patches), {.keeps_labels = true});
}

}  // namespace weightcast::adapters
