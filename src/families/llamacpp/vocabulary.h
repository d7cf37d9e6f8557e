#pragma once

// Converts between a tokenizer's files and the "tokenizer." keys of a GGUF.

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "families/side_files.h"

namespace weightcast::llamacpp {

/// Empty if there is no tokenizer among the files. The list of tokens is padded to `rows`, the
/// height of the embedding. A tokenizer among the tensors of `model` counts too.
Metadata tokenizer_metadata(const SideFiles& files, const Model& model, std::uint64_t rows,
                            const Json& config);

/// tokenizer.json and tokenizer_config.json. Throws `UnsupportedError` for a kind that is not
/// known.
std::vector<SideFile> tokenizer_files(const Metadata& metadata);

inline std::string tokenizer_key(std::string_view name) {
  return "tokenizer.ggml." + std::string(name);
}

inline constexpr const char* chat_template_key = "tokenizer.chat_template";

/// SentencePiece's numbers, which GGUF shares.
enum TokenType : std::uint8_t { normal = 1, unknown, control, user_defined, unused, byte };

struct SpecialToken {
  std::string_view gguf;
  std::string_view transformers;
};

inline constexpr auto special_tokens = std::to_array<SpecialToken>(
    {{"bos", "bos"}, {"eos", "eos"}, {"unknown", "unk"}, {"padding", "pad"}});

/// A way to cut text before byte-level BPE, which llama.cpp knows only by name.
struct Splitter {
  std::string_view name;
  /// Empty for GPT-2's, which is built into the ByteLevel step.
  std::string_view pattern;
  bool isolates_digits = false;
  bool ignores_merges = false;
  bool composes = false;  ///< Whether the text is brought to NFC first.
};

inline constexpr auto splitters = std::to_array<Splitter>({
    {"gpt-2", ""},
    {.name = "smollm", .pattern = "", .isolates_digits = true},
    {.name = "llama-bpe",
     .pattern = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3})"
                R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)",
     .ignores_merges = true},
    {.name = "qwen2",
     .pattern = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
                R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)",
     .composes = true},
    {.name = "tekken",
     .pattern = R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
                R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
                R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)",
     .ignores_merges = true},
});

}  // namespace weightcast::llamacpp
