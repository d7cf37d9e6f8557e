#pragma once

// Parses the names of an adapter's tensors. A key is a prefix, a module's name and a suffix, and
// each of the three varies independently between dialects.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "adapters/adapter.h"

namespace weightcast::adapters {

/// What a tensor is to its module.
enum class Piece : std::uint8_t {
  down,
  up,
  mid,
  /// KaSA's singular values, between the factors.
  diagonal,
  up_bias,
  embedding_down,
  embedding_up,
  alpha,
  hada_1a,
  hada_1b,
  hada_t1,
  hada_2a,
  hada_2b,
  hada_t2,
  lokr_1,
  lokr_1a,
  lokr_1b,
  lokr_2,
  lokr_2a,
  lokr_2b,
  lokr_t2,
  peft_magnitude,
  /// ai-toolkit's, which means the same as PEFT's.
  bare_magnitude,
  lycoris_magnitude,
  diff,
  diff_bias,
  diff_modulation,
  set_weight,
  token_rows,
  /// These three replace a tensor, and are stored under that tensor's own name.
  new_weight,
  new_bias,
  new_parameter,
  /// Restates what the other tensors show.
  redundant,
};

struct Key {
  /// All before the suffix.
  std::string_view stem;
  Piece piece;
  /// Whether the suffix is one that ppdiffusers and old diffusers write.
  bool is_old = false;
};

/// Nothing for a suffix that no dialect has. Throws `UnsupportedError` for an algorithm that
/// weightcast lacks.
std::optional<Key> parse_key(std::string_view name);

/// The suffix that kohya and ComfyUI give the piece.
std::string_view suffix_of(Piece piece);

/// The size of a head, if the key is that of a second factor whose rows have q, k and v interleaved
/// head by head.
std::optional<std::uint64_t> interleaved_head_size(std::string_view name);

struct ModuleName {
  std::string_view dialect;
  /// What stands before the fields of this component's config in diffusers' metadata.
  std::string component;
  Owner owner = Owner::unknown;
  std::string module;
  bool is_flat = false;
  /// XLabs and ComfyUI have one pair of factors for the q, k and v of Flux's single blocks.
  bool is_fused_qkv = false;
};

/// Whether a key has a name that only diffusion models use.
bool is_named_as_in_a_denoiser(std::string_view key);

/// Splits a key's stem into dialect, owner and module. `has_peft_config` means that the file has a
/// config without components, so its keys name no component either.
ModuleName parse_address(std::string_view stem, bool has_peft_config);

}  // namespace weightcast::adapters
