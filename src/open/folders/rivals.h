#pragma once

// Which of a folder's old files would hide new weights from a loader.

#include <filesystem>
#include <string>
#include <vector>

namespace weightcast {

/// diffusers prefers this folder to a model at the top of a pipeline, so the names of its files
/// count among those of the folder around it.
inline constexpr const char* nested_model = "unet/";

/// Old files that are not simply overwritten. Both lists hold names within the folder.
struct Rivals {
  /// Files of a set that is written anew: an old single file where shards come, or the reverse.
  std::vector<std::string> same_set;
  /// What `from_pretrained` can take in place of the new weights, or apply on top of them: another
  /// format, a variant such as fp16, an adapter with its config, or the tokenizer of the old model.
  std::vector<std::string> others;
};

/// The arguments are the names of one folder's files: those to be written, and those it has now.
Rivals rivals_of(const std::vector<std::string>& new_names,
                 const std::vector<std::string>& old_names);

/// The old names of a folder on this machine.
std::vector<std::string> names_for_rivals(const std::filesystem::path& folder);

}  // namespace weightcast
