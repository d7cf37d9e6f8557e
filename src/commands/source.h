#pragma once

// The models that a verb reads: how they are given, opened and named.

#include <filesystem>
#include <optional>
#include <string>

#include "commands/job.h"
#include "weightcast/model.h"
#include "weightcast/open.h"

namespace weightcast::commands {

inline constexpr const char* model_help =
    "A file, a model or pipeline folder, a shard or its index, or hf://owner/name[@rev][/path]";

/// A path, an address on the Hub, or a model that the caller holds.
struct Source {
  std::filesystem::path path{};
  std::optional<Model> model{};
  /// Whether `model` is made of a program's arrays, which are interpreted as a file's tensors are.
  bool is_arrays = false;
  /// Whether those arrays are Paddle's. It has no value if only some are.
  std::optional<bool> is_paddles = false;

  bool empty() const { return path.empty() && !model; }
};

/// A folder of one PEFT adapter for each component opens too.
Model open_source(const Source& source, const OpenOptions& reading, const Job& job);

/// Like `open_source`, but of a folder with a model and an adapter it takes the adapter.
Model open_adapter(const Source& source, const OpenOptions& reading, const Job& job);

/// The options of `reading` that also suit a second file: the Hub's settings, less the revision.
OpenOptions for_another_file(const OpenOptions& reading);

/// `place` itself or, if it is on the Hub, the folder to which its configs are downloaded.
std::filesystem::path fetch_configs(const std::filesystem::path& place, const HubOptions& hub,
                                    const Job& job);

/// The last part of a path: a page or a picture that is shared should not show its maker's folders.
std::string name_for_the_record(const std::filesystem::path& path);

}  // namespace weightcast::commands
