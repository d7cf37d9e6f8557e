// Writes adapters in PEFT's dialect, and in those of diffusers and ppdiffusers, which build on it.

#include <algorithm>
#include <map>
#include <set>

#include "adapters/algebra/combine.h"
#include "adapters/factors.h"
#include "adapters/peft_config.h"
#include "adapters/write/write.h"
#include "core/fail.h"
#include "core/text/text.h"
#include "families/side_files.h"
#include "transforms/constant.h"
#include "transforms/rows.h"

namespace weightcast::adapters {
namespace {

Product padded(const Product& product, std::uint64_t rank) {
  if (product.rank() == rank) return product;
  Shape shape = product.down.shape();
  shape.front() = rank;
  check_is_small(shape);
  check_is_small({rows_of(product.up), rank});
  shape.front() = rank - product.rank();
  return {
      join_columns({product.up, zeros(product.up.dtype(), {rows_of(product.up), shape.front()})}),
      join_rows({product.down, zeros(product.down.dtype(), shape)})};
}

/// The scale of each module that has a pair of factors.
using Scales = std::map<std::string, double>;

class Writer {
 public:
  Writer(const Dialect& dialect, const Namer& namer, const Json& peft_config,
         std::set<Owner> owners)
      : dialect_(dialect), namer_(namer), peft_config_(peft_config), owners_(std::move(owners)) {}

  void add(Owner owner, std::vector<Patch> patches) {
    const bool drops_prefix =
        namer_.lacks_optional_prefix(owner) && dialect_.scales == Dialect::Scales::in_config;
    const std::string optional = drops_prefix ? namer_.family(owner)->optional_prefix : "";
    for (Patch& patch : patches) {
      if (patch.module.starts_with(optional)) patch.module.erase(0, optional.size());
    }
    if (owner == Owner::denoiser) is_unet_ = is_for_unet(patches.front());
    check_is_uniform(patches);
    if (dialect_.scales == Dialect::Scales::in_factors) fold_and_pad(patches);
    Scales scales;
    for (const Patch& patch : patches) {
      if (std::holds_alternative<Product>(patch.change)) scales.emplace(patch.module, patch.scale);
    }
    for (const Patch& patch : patches) add_as_peft(patch, scales);
    add_config(owner, peft_config_for(patches, peft_config_));
  }

  Model finish() {
    if (!metadata_.empty()) model_.metadata[std::string(peft_config_key)] = dump_json(metadata_);
    return std::move(model_);
  }

 private:
  bool is_for_unet(const Patch& patch) const {
    static const Pattern of_a_unet(R"(^(unet[./]|(down_blocks|mid_block|up_blocks)\.))");
    const Family* pipeline = namer_.family(Owner::denoiser);
    return pipeline != nullptr
               ? pipeline->slot("unet") != nullptr
               : of_a_unet.found_in(patch.label) || of_a_unet.found_in(patch.module);
  }

  /// What a diffusers pipeline calls the owner.
  std::string component_of(Owner owner) const {
    const Family* pipeline = namer_.family(Owner::denoiser);
    if (owner == Owner::denoiser) return is_unet_ ? "unet" : "transformer";
    if (owner == Owner::t5 && pipeline != nullptr) {
      const auto is_t5 = [](const Slot& slot) { return slot.family.ends_with("t5"); };
      const auto slot = std::ranges::find_if(pipeline->pipeline.slots, is_t5);
      if (slot != pipeline->pipeline.slots.end()) return slot->component;
    }
    static constexpr std::array names{"", "", "text_encoder", "text_encoder_2", "text_encoder_2"};
    return owner == Owner::t5 && owners_.contains(Owner::clip_g)
               ? "text_encoder_3"
               : names[static_cast<std::size_t>(owner)];
  }

  /// PEFT has one switch for DoRA.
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

  /// Readers of these dialects go wrong where scales or ranks differ between modules.
  static void fold_and_pad(std::vector<Patch>& patches) {
    std::uint64_t rank = 0;
    for (const Patch& patch : patches) rank = std::max(rank, rank_of(patch.change));
    for (Patch& patch : patches) {
      if (const auto* product = std::get_if<Product>(&patch.change)) {
        patch.change = located("module " + quote(patch.label),
                               [&] { return padded(folded(*product, patch.scale), rank); });
        patch.scale = 1;
      }
    }
  }

  /// The name of such a patch's module starts with the component that diffusers has it in.
  bool is_for_inner_model(const Patch& patch) const {
    const Family* family = namer_.family(patch.owner);
    const Slot* slot =
        family != nullptr ? family->slot(patch.module.substr(0, patch.module.find('.'))) : nullptr;
    if (slot == nullptr || !slot->is_inner) return false;
    if (dialect_.scales == Dialect::Scales::in_factors) return true;
    fail<UnsupportedError>("it also changes the {}, which is a model apart; write diffusers",
                           slot->component);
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

  void add_as_peft(const Patch& patch, const Scales& scales) {
    const std::string stem =
        (is_for_inner_model(patch) ? "" : peft_prefix(patch.owner)) + patch.module;
    const auto put = [&](std::string_view suffix, const Tensor& tensor) {
      model_.add(stem + std::string(suffix), own(tensor));
    };
    if (const auto* whole = std::get_if<Replacement>(&patch.change)) {
      const bool is_wrapped = scales.contains(patch.module);
      return put(
          fmt::format("{}.{}", is_wrapped ? ".base_layer" : "", patch.is_bias ? "bias" : "weight"),
          whole->values);
    }
    if (const auto* bias = std::get_if<Dense>(&patch.change)) {
      // PEFT multiplies this bias by the factors' scale, so that scale is divided out.
      const double scale = scales.at(patch.module);
      return put(".lora_B.bias", times(bias->values, scale == 0 ? 0 : patch.scale / scale));
    }
    const auto product =
        std::get<Product>(patch.is_embedding ? turned(patch.change) : patch.change);
    const std::size_t rank = product.down.shape().size();
    if (!dialect_.has_dora) return add_as_processor(stem, patch, product);
    put(patch.is_embedding ? ".lora_embedding_A" : ".lora_A.weight", product.down);
    put(patch.is_embedding ? ".lora_embedding_B" : ".lora_B.weight", with_axes(product.up, rank));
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
        {name + ".up.weight", own(with_axes(product.up, product.down.shape().size())), {}, true});
  }

  void add_config(Owner owner, Json config) {
    const std::string component = component_of(owner);
    if (dialect_.scales == Dialect::Scales::in_config) {
      const bool is_alone = owners_.size() == 1;
      if (!is_alone) model_.components.push_back({component});
      model_.side_files.push_back(
          json_file(path_from_text(is_alone ? "" : component) / peft_config_file, config));
    } else if (dialect_.has_dora) {
      // PEFT matches the ends of names, and only some versions of transformers have this prefix.
      const Family* family = namer_.family(owner);
      const std::string optional = family != nullptr ? family->optional_prefix : "";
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
  bool is_unet_ = false;
  Model model_;
  Json metadata_;
};

}  // namespace

Model write_peft(const PatchesByOwner& patches, const Dialect& dialect, const Namer& namer,
                 const Json& inherited) {
  std::set<Owner> owners;
  for (const auto& entry : patches) owners.insert(entry.first);
  Writer writer(dialect, namer, inherited, std::move(owners));
  for (const auto& [owner, own_patches] : patches) writer.add(owner, own_patches);
  return writer.finish();
}

}  // namespace weightcast::adapters
