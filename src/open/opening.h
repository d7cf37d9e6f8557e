#pragma once

// The steps of `open`. Each returns tensors as their files store them, unless it says otherwise.

#include <filesystem>
#include <optional>
#include <string>

#include "io/files.h"
#include "weightcast/open.h"

namespace weightcast {

struct Opening {
  const OpenOptions& options;
  const Context& context;
  bool strict = false;
  /// Whether a folder was asked for, so that even a raw shard stands for its whole set.
  bool in_folder = false;
  const io::Files& files = io::local_files();
  /// Set if the caller wants only graphs: the one to pick in a folder, or empty for all of them.
  std::optional<std::string> graph{};
  /// Whether to take the adapter of a folder that also holds a model.
  bool wants_adapter = false;

  /// A copy of this opening that reads from `others`.
  Opening among(const io::Files& others) const {
    return {options, context, strict, in_folder, others, graph, wants_adapter};
  }

  /// Whatever is at a path or an address on the Hub, interpreted.
  Model any(const std::filesystem::path& path) const;

  /// Whatever is at a path among `files`, interpreted.
  Model at(const std::filesystem::path& path) const;

  /// A model or a pipeline, interpreted.
  Model folder(const std::filesystem::path& path) const;

  /// A file, with the rest of its set if it is a shard or an index.
  Model weights(const std::filesystem::path& path) const;

  /// One file, by itself. A graph comes interpreted.
  Model file(const std::filesystem::path& path) const;
};

/// The text of the config.json in a folder, if there is one. Throws if it is not JSON.
std::optional<std::string> read_config(const std::filesystem::path& folder,
                                       const io::Files& files = io::local_files());

}  // namespace weightcast
