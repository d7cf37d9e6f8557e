#include "adapters/keys.h"

#include <algorithm>
#include <array>
#include <vector>

#include "core/fail.h"
#include "core/text/pattern.h"
#include "core/text/text.h"

namespace weightcast::adapters {
namespace {

using enum Piece;

struct Suffix {
  std::string_view text;
  Piece piece;
  bool is_old = false;
};

/// Where a piece has several suffixes, the first is the one that weightcast writes.
constexpr auto suffixes = std::to_array<Suffix>({
    {".lora_down.weight", down},
    {".lora_up.weight", up},
    {".lora_mid.weight", mid},
    {".alpha", alpha},
    {".lora.down.weight", down, true},
    {".lora.up.weight", up, true},
    {".lora_linear_layer.down.weight", down, true},
    {".lora_linear_layer.up.weight", up, true},
    {".lora_down", down},
    {".lora_up", up},
    {".hada_w1_a", hada_1a},
    {".hada_w1_b", hada_1b},
    {".hada_t1", hada_t1},
    {".hada_w2_a", hada_2a},
    {".hada_w2_b", hada_2b},
    {".hada_t2", hada_t2},
    {".lokr_w1", lokr_1},
    {".lokr_w1_a", lokr_1a},
    {".lokr_w1_b", lokr_1b},
    {".lokr_w2", lokr_2},
    {".lokr_w2_a", lokr_2a},
    {".lokr_w2_b", lokr_2b},
    {".lokr_t2", lokr_t2},
    {".dora_scale", lycoris_magnitude},
    {".magnitude", bare_magnitude},
    {".diff", diff},
    {".diff_b", diff_bias},
    {".diff_m", diff_modulation},
    {".w_norm", diff},
    {".b_norm", diff_bias},
    {".set_weight", set_weight},
    {".reshape_weight", redundant},
});

struct Spelling {
  /// The pattern's only group captures the stem.
  Pattern pattern;
  Piece piece;
  bool is_old = false;
};

/// Suffixes with a free part, such as the name that PEFT gives an adapter.
const std::vector<Spelling>& spellings() {
  const auto peft = [](std::string_view name, std::string_view parameter) {
    return Pattern(fmt::format(R"(^(.+)\.{}(?:\.[^.]+)??{}$)", name, parameter));
  };
  const auto processor = [](std::string_view factor) {
    return Pattern(fmt::format(R"(^(.+_lora[12]?)\.{}\.weight$)", factor));
  };
  const auto whole = [](std::string_view parameter) {
    return Pattern(fmt::format(
        R"(^(.+?)(?:(?:\.token_adapter)?\.base_layer|\.modules_to_save(?:\.[^.]+)?)?\.{}$)",
        parameter));
  };
  static const std::vector<Spelling> rows{
      {peft("lora_B", R"(\.bias)"), up_bias},
      {peft("lora_A", R"((?:\.weight)?)"), down},
      {peft("lora_B", R"((?:\.weight)?)"), up},
      {peft("lora_embedding_A", ""), embedding_down},
      {peft("lora_embedding_B", ""), embedding_up},
      {peft("lora_magnitude_vector", R"((?:\.weight)?)"), peft_magnitude},
      {peft("lora_diag", ""), diagonal},
      {Pattern(R"(^(.+?)(?:\.token_adapter)?\.trainable_tokens_delta(?:\.[^.]+)?$)"), token_rows},
      {processor("down"), down, true},
      {processor("up"), up, true},
      {whole("weight"), new_weight},
      {whole("bias"), new_bias},
      {Pattern(R"(^(.+\.in_proj)_bias$)"), new_bias},
      {Pattern(R"(^(.+_norm\.scale)$)"), new_parameter},
  };
  return rows;
}

void refuse_other_algorithms(std::string_view name) {
  static const std::vector<std::pair<Pattern, std::string_view>> others{
      {Pattern(R"(\.(oft_blocks|oft_diag|oft_R|boft_R)\b)"), "OFT"},
      {Pattern(R"(\.[ab][12]\.weight$)"), "GLoRA"},
      {Pattern(R"(\.(on_input|ia3_l)$)"), "IA3"},
      {Pattern(R"(\.lora_E\b)"), "AdaLoRA"},
  };
  for (const auto& [pattern, algorithm] : others) {
    if (pattern.found_in(name)) {
      fail<UnsupportedError>("{} belongs to {}, which weightcast does not apply",
                             tensor_label(name), algorithm);
    }
  }
}

struct Prefix {
  std::string_view text;
  std::string_view dialect;
  Owner owner;

  bool is_flat() const { return text.ends_with('_'); }
};

/// The first match wins.
constexpr auto known_prefixes = std::to_array<Prefix>({
    {"base_model.model.", "peft", Owner::unknown},
    {"lora_unet__", "kohya", Owner::denoiser},
    {"lora_unet_", "kohya", Owner::denoiser},
    {"lora_transformer_", "kohya", Owner::denoiser},
    {"lora_te_", "kohya", Owner::text},
    {"lora_te1_", "kohya", Owner::text},
    {"lora_te2_", "kohya", Owner::clip_g},
    {"lora_te3_", "kohya", Owner::t5},
    {"lycoris_", "lycoris", Owner::unknown},
    {"model.diffusion_model.", "comfyui", Owner::denoiser},
    {"diffusion_model.", "comfyui", Owner::denoiser},
    {"text_encoders.clip_l.transformer.", "comfyui", Owner::text},
    {"text_encoders.clip_h.transformer.", "comfyui", Owner::text},
    {"text_encoders.clip_g.transformer.", "comfyui", Owner::clip_g},
    {"text_encoders.t5xxl.transformer.", "comfyui", Owner::t5},
    {"text_encoders.umt5xxl.transformer.", "comfyui", Owner::t5},
    {"text_encoders.transformer.", "comfyui", Owner::text},
    {"unet.", "diffusers", Owner::denoiser},
    {"transformer.", "diffusers", Owner::denoiser},
    {"transformer_2.", "diffusers", Owner::denoiser},
    {"text_encoder.", "diffusers", Owner::text},
    {"text_encoder_2.", "diffusers", Owner::clip_g},
    {"text_encoder_3.", "diffusers", Owner::t5},
});

const Prefix* prefix_of(std::string_view stem) {
  const auto* found = std::ranges::find_if(
      known_prefixes, [&](const Prefix& prefix) { return stem.starts_with(prefix.text); });
  return found == known_prefixes.end() ? nullptr : found;
}

/// Strips the prefixes that DataParallel and torch.compile add to names.
std::string_view unwrapped(std::string_view name) {
  for (const std::string_view wrapper : {"module.", "_orig_mod."}) {
    if (name.starts_with(wrapper)) name.remove_prefix(wrapper.size());
  }
  return name;
}

/// Renames a module of an attention processor to the layer that it changes, since processors keep
/// their factors beside the layers.
void leave_processor(ModuleName& address) {
  static const Pattern xlabs(
      R"(^((double|single)_blocks\.(\d+))\.processor\.(qkv|proj)_lora(\d?)$)");
  static const Pattern processor(R"(^(.+?)(?:\.processor)?\.(to_(q|k|v|out)|add_[kv]_proj)_lora$)");
  std::string& module = address.module;
  if (const auto found = xlabs.groups_in(module)) {
    const std::string_view block = (*found)[0];
    const std::string_view layer = (*found)[3];
    address.dialect = "xlabs";
    address.owner = Owner::denoiser;
    if ((*found)[1] == "double") {
      module = fmt::format("{}.{}_attn.{}", block, (*found)[4] == "1" ? "img" : "txt", layer);
    } else {
      address.is_fused_qkv = layer == "qkv";
      module = address.is_fused_qkv ? fmt::format("single_transformer_blocks.{}.attn", (*found)[2])
                                    : fmt::format("{}.linear2", block);
    }
  } else if (const auto names = processor.groups_in(module)) {
    const std::string_view attention = (*names)[0];
    if (address.owner == Owner::unknown) address.owner = Owner::denoiser;
    module = is_text(address.owner)
                 ? fmt::format("{}.{}_proj", attention, (*names)[2])
                 : fmt::format("{}.{}{}", attention, (*names)[1], (*names)[2] == "out" ? ".0" : "");
  }
}

}  // namespace

std::optional<Key> parse_key(std::string_view name) {
  refuse_other_algorithms(name);
  for (const auto& [text, piece, is_old] : suffixes) {
    if (!name.ends_with(text)) continue;
    const std::string_view stem = name.substr(0, name.size() - text.size());
    // Old diffusers put the alpha after the whole name of the first factor.
    const std::optional<Key> factor =
        piece == alpha && stem.ends_with(".weight") ? parse_key(stem) : std::nullopt;
    return Key{factor ? factor->stem : stem, piece, is_old};
  }
  for (const auto& [pattern, piece, is_old] : spellings()) {
    if (const auto found = pattern.groups_in(name)) return Key{found->front(), piece, is_old};
  }
  return std::nullopt;
}

std::string_view suffix_of(Piece piece) {
  return std::ranges::find(suffixes, piece, &Suffix::piece)->text;
}

std::optional<std::uint64_t> interleaved_head_size(std::string_view name) {
  // DiffSynth trains on MiniMax H3 as its maker stores it. Other trainers stack the rows first, and
  // diffusers tells the two apart by this name for the adapter.
  static const Pattern diffsynth_h3(
      R"(^(diffusion_model\.)?(token_refiner\.)?blocks\.\d+\.attn\.qkv_proj\.lora_B\.default\.weight$)");
  constexpr std::uint64_t head_size = 128;
  return diffsynth_h3.found_in(name) ? std::optional(head_size) : std::nullopt;
}

bool is_named_as_in_a_denoiser(std::string_view key) {
  static const Pattern names(
      R"((^|\.)((double|single|joint|down|up|input|output|(single_)?transformer)_blocks)"
      R"(|mid(dle)?_block|diffusion_model|to_[qkv]|\w*_refiner|adaLN_modulation)(\.|$))"
      R"(|(^|\.)blocks\.\d+\.(self|cross)_attn\.[qkvo]\.)");
  return names.found_in(key);
}

ModuleName parse_address(std::string_view stem, bool has_peft_config) {
  ModuleName address{.dialect = "diffusers"};
  // A folder for each component, with a PEFT adapter in it.
  if (const std::size_t slash = stem.find("/base_model.model."); slash != std::string_view::npos) {
    address.component = stem.substr(0, slash);
    if (const Prefix* prefix = prefix_of(address.component + ".")) address.owner = prefix->owner;
    stem.remove_prefix(slash + 1);
  }
  stem = unwrapped(stem);
  // ComfyUI has a name for each of its many other text encoders, and loads them without it too.
  static const Pattern named_encoder(R"(^text_encoders\.\w+\.transformer\.(.*)$)");
  const auto inside = prefix_of(stem) == nullptr ? named_encoder.groups_in(stem) : std::nullopt;
  const std::string unnamed =
      inside ? fmt::format("text_encoders.transformer.{}", inside->front()) : "";
  if (inside) stem = unnamed;
  const Prefix* prefix = prefix_of(stem);
  // GPT-2 has a module called "transformer".
  const bool has_no_component = has_peft_config && !is_named_as_in_a_denoiser(stem);
  if (prefix != nullptr && !(has_no_component && prefix->dialect == "diffusers")) {
    stem = unwrapped(stem.substr(prefix->text.size()));
    for (const std::string_view again : {std::string_view("base_model.model."), prefix->text}) {
      if (prefix->owner != Owner::unknown && again != "transformer." && stem.starts_with(again)) {
        stem.remove_prefix(again.size());
      }
    }
    address.dialect = prefix->dialect;
    address.is_flat = prefix->is_flat();
    if (prefix->owner != Owner::unknown) address.owner = prefix->owner;
    if (prefix->dialect == "diffusers") {
      address.component = prefix->text.substr(0, prefix->text.size() - 1);
    }
  } else if (stem.starts_with("double_blocks.") || stem.starts_with("single_blocks.")) {
    address.dialect = "bfl";
  }
  address.module = stem;
  if (is_text(address.owner) && flattened(address.module).starts_with("encoder_block_")) {
    address.owner = Owner::t5;
  }
  leave_processor(address);
  static const Pattern leading_rows(R"(^single_blocks[._](\d+)[._]linear1_qkv$)");
  if (const auto block = leading_rows.groups_in(address.module)) {
    address.module = fmt::format("single_transformer_blocks.{}.attn", block->front());
    address.is_flat = false;
    address.is_fused_qkv = true;
  }
  return address;
}

}  // namespace weightcast::adapters
