#pragma once

// Parses and builds the names of weight files, shards and indexes:
//
//   single file   model.safetensors                  model.fp16.safetensors
//   shard         model-00001-of-00002.safetensors   model.fp16-00001-of-00002.safetensors
//   index         model.safetensors.index.json       model.safetensors.index.fp16.json
//
// Two older spellings are only read: model-00001-of-00002.fp16.safetensors and
// model.safetensors.fp16.index.json.

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace weightcast {

struct FileName {
  /// The stem and the variant, such as "model.fp16". With the extension it names a set of files.
  std::string base;
  std::string extension;
  bool is_index = false;
  std::size_t shard = 0;  ///< From 1; 0 if this is not a shard.
  std::size_t shards = 0;

  bool same_set(const FileName& other) const {
    return base == other.base && extension == other.extension;
  }

  /// "fp16" in "model.fp16", if the stem is one that Hugging Face's libraries use; else empty.
  std::string_view variant() const;
  bool has_usual_stem() const;
  /// Whether this is the name under which PEFT saves an adapter.
  bool is_adapter() const;

  std::string shard_name(std::size_t number, std::size_t count) const;
  std::string index_name() const;
};

/// Nothing unless the name has the extension of a known format.
std::optional<FileName> parse_file_name(std::string_view name);

/// Whether a file, though in a format for weights, holds an optimizer's state or the like.
bool is_training_state(std::string_view name);

}  // namespace weightcast
