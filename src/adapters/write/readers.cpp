#include "adapters/write/readers.h"

#include <algorithm>
#include <map>

#include "adapters/keys.h"
#include "adapters/naming.h"
#include "adapters/patterns.h"
#include "core/fail.h"
#include "core/text/text.h"

namespace weightcast::adapters {
namespace {

/// The key prefixes that a program accepts for these families' modules in one of their namings.
struct KeyForm {
  /// Empty for every family.
  Names families;
  Side side;
  Names prefixes;
  /// The modules that the program does not find in this form.
  std::optional<Pattern> exceptions{};
};

struct AdapterReader {
  std::string_view target;
  /// The dialect that comes nearest.
  std::string_view dialect;
  std::vector<KeyForm> forms;
  std::vector<Piece> ignored_pieces;
  /// Whether the program loads PEFT's folders, and takes a scale from a config.
  bool has_peft = false;
  /// The adapters whose keys the program translates by a special rule.
  Signs special_cases{};
};

std::vector<AdapterReader> make_adapter_readers() {
  using enum Piece;
  using enum Side;
  const Names unets{"sd1", "sd2", "sdxl", "sdxl-refiner"};
  const Names fluxes{"flux", "chroma", "flux2", "flux-like"};
  const Names own{"diffusion_model.", "lora_unet_"};
  const Names kohya_text{"lora_te_", "lora_te1_", "lora_te2_"};
  const Names diffusers_text{"text_encoder.", "text_encoder_2."};
  const Names renamed{"transformer.", "lora_transformer_", "lycoris_"};
  // These have diffusers' names in every program.
  const Names alike{"qwen-image", "hidream", "ernie-image", "kandinsky5"};
  const std::vector<KeyForm> comfyui_and_forge{
      {unets + Names{"sd3", "flux", "chroma"}, native, own},
      {unets, huggingface, {"lora_unet_", "unet.", ""}},
      {{"sd3", "flux", "chroma"}, huggingface, renamed},
      {{"clip"}, huggingface, kohya_text + diffusers_text},
      {{"clip"},
       huggingface,
       {"text_encoders.clip_l.transformer.", "text_encoders.clip_g.transformer.",
        "text_encoders.clip_h.transformer."}},
      {{"t5"}, huggingface, {"lora_te2_", "lora_te3_", "text_encoders.t5xxl.transformer."}},
  };
  const std::vector<KeyForm> only_comfyui{
      {fluxes + Names{"wan", "z-image", "krea2", "ltx-video", "omnigen2"}, native, own},
      {{"hunyuan-video"}, native, {"diffusion_model."}},
      {{"hunyuan-video"}, native, {"lora_unet_"}, Pattern(R"(\.(linear|fc[12])$)")},
      {{"ltx-video", "omnigen2"}, native, {""}},
      {unets, huggingface, {"lycoris_"}},
      {{"sd3"}, huggingface, {"base_model.model."}},
      {fluxes, huggingface, renamed + Names{""}},
      {alike, huggingface, own},
      {alike + Names{"auraflow", "joint-attention"}, huggingface, {"transformer."}},
      {{"qwen-image", "hidream"}, huggingface, {"lycoris_"}},
      {{"qwen-image", "kandinsky5"}, huggingface, {""}},
      {{"z-image", "krea2"}, huggingface, {"diffusion_model.", "transformer.", "lycoris_", ""}},
      {{"t5", "umt5", "llama"}, huggingface, {"text_encoders.transformer."}},
  };
  const std::vector<Piece> only_peft{peft_magnitude, embedding_down, up_bias,
                                     new_weight,     new_bias,       new_parameter};
  const Names flux_control{"img_in.lora_A.weight", "single_blocks.0.norm.key_norm.scale"};
  return {
      {"comfyui",
       "comfyui",
       comfyui_and_forge + only_comfyui,
       only_peft,
       false,
       {flux_control, {"lora_unet__blocks_0_cross_attn_k.lora_down.weight"}}},
      {"forge", "kohya", comfyui_and_forge, only_peft},
      {"sdcpp",
       "kohya",
       {{unets + fluxes + Names{"sd3", "wan", "z-image"}, native, own},
        {unets, huggingface, {"lora_unet_", "unet."}},
        {{"sd3", "flux", "z-image", "qwen-image"}, huggingface, own + Names{"transformer."}},
        {{"clip"}, huggingface, kohya_text + Names{"text_encoder."}},
        {{"t5"}, huggingface, {"lora_te3_"}}},
       only_peft + std::vector{lycoris_magnitude, set_weight}},
      {"diffusers",
       "diffusers",
       {{unets, huggingface, {"unet.", "lora_unet_"}},
        {unets + Names{"flux", "wan"}, native, {"lora_unet_"}},
        {{"wan", "flux2"}, native, {"diffusion_model."}},
        {{"flux"}, native, {""}},
        {{}, huggingface, {"transformer."}},
        {{"qwen-image", "z-image"}, huggingface, own},
        {{"clip"}, huggingface, kohya_text + diffusers_text}},
       {hada_1a, lokr_1, lokr_1a, mid, lycoris_magnitude, diff, set_weight},
       true},
      {"transformers", "peft", {}, {}, true},
  };
}

/// Tells in which namings the family has a module.
class ModuleNamings {
 public:
  ModuleNamings(const Family& family, const Namer& namer)
      : family_(family),
        namer_(namer),
        alike_(any_of_globs(adapter_field(family, "alike"))),
        unloaded_(any_of_globs(adapter_field(family, "unloaded"))) {}

  bool has(const Patch& patch, Side side) const {
    const std::string module = flattened(patch.module);
    if (alike_.found_in(module)) return true;
    if (side == Side::native) return patch.side == side && !unloaded_.found_in(module);
    // Without a table, the family was told by signs in diffusers' names.
    return patch.side ? patch.side == side && namer_.has_row(patch, side)
                      : !adapter_field(family_, "comfyui_prefix").is_null();
  }

  bool is_found_by(const AdapterReader& reader, const Patch& patch) const {
    const std::string start = patch.module.substr(0, patch.module.find('.'));
    const auto is_labelled = [&](std::string_view prefix) {
      return patch.label.starts_with(std::string(prefix) + start);
    };
    return std::ranges::any_of(reader.forms, [&](const KeyForm& form) {
      return (form.families.empty() || lists(form.families, family_.name)) &&
             std::ranges::any_of(form.prefixes, is_labelled) && has(patch, form.side) &&
             !(form.exceptions && form.exceptions->found_in(patch.module));
    });
  }

 private:
  const Family& family_;
  const Namer& namer_;
  Pattern alike_;
  Pattern unloaded_;
};

/// Maps each thing that the program gets wrong to the modules or tensors that it affects.
std::map<std::string_view, std::vector<std::string>> misreadings(const AdapterReader& reader,
                                                                 const Model& model,
                                                                 Adapter adapter,
                                                                 const Context& context) {
  std::map<std::string_view, std::vector<std::string>> faults;
  Namer namer({&adapter, 1}, nullptr, context);
  namer.settle(adapter.patches, adapter.unknown);
  constexpr std::string_view unknown =
      "is not known to find these modules, as they are in no table of weightcast's";
  for (const Skipped& skipped : adapter.unknown) faults[unknown].push_back(skipped.module);
  std::map<Owner, ModuleNamings> namings;
  for (const Patch& patch : adapter.patches) {
    const Family* family = namer.family(patch.owner);
    const ModuleNamings* known =
        family != nullptr ? &namings.try_emplace(patch.owner, *family, namer).first->second
                          : nullptr;
    if (known == nullptr ||
        !(known->has(patch, Side::native) || known->has(patch, Side::huggingface))) {
      faults[unknown].push_back(patch.label);
    } else if (!known->is_found_by(reader, patch)) {
      faults["does not look for modules under these names"].push_back(patch.label);
    } else if (!reader.has_peft && patch.scale != 1 &&
               model.find(patch.label + std::string(suffix_of(Piece::alpha))) == nullptr) {
      faults["reads no scale from a config or a header"].push_back(patch.label);
    }
  }
  for (const NamedTensor& entry : model.tensors()) {
    const std::optional<Key> key = parse_key(entry.name);
    if (key && std::ranges::count(reader.ignored_pieces, key->piece) > 0) {
      faults["does not apply tensors of this kind"].push_back(entry.name);
    }
  }
  return faults;
}

}  // namespace

std::vector<std::string> obstacles_to_applying(const Target& target, const Model& adapter,
                                               Container container, const Context& context) {
  static const std::vector<AdapterReader> readers = make_adapter_readers();
  const auto reader = std::ranges::find(readers, target.name, &AdapterReader::target);
  const bool is_embedding = !looks_like_adapter(adapter);
  if (reader == readers.end() || (is_embedding && reader->forms.empty())) {
    return {fmt::format("{} does not read adapters in this form", target.title)};
  }
  if (is_embedding || prefix_showing(adapter, reader->special_cases)) return {};
  Adapter read = read_adapter(adapter);
  if (container == Container::folder && reader->has_peft && read.dialect == "peft" &&
      read.peft_config.is_object()) {
    return {};
  }
  const bool is_in_its_dialect = read.dialect == reader->dialect;
  std::vector<std::string> findings;
  for (const auto& [fault, names] : misreadings(*reader, adapter, std::move(read), context)) {
    findings.push_back(fmt::format("{} {}: {}", target.title, fault, quote_some(names)));
  }
  if (!findings.empty()) {
    findings.back() += is_in_its_dialect
                           ? "; describe its family with --family FILE, or leave out --for"
                           : fmt::format("; try lora convert --dialect {}", reader->dialect);
  }
  return findings;
}

}  // namespace weightcast::adapters
