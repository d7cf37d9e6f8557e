#pragma once

// Which of a folder's old files would hide new weights from a loader.

#include <string>
#include <vector>

namespace weightcast {

/// Old files that are not simply overwritten. Both lists hold names within the folder.
struct Rivals {
  /// Files of a set that is written anew: an old single file where shards come, or the reverse.
  std::vector<std::string> same_set;
  /// What `from_pretrained` can take in place of the new weights, or apply on top of them: another
  /// format, a variant such as fp16, or an adapter with its config.
  std::vector<std::string> others;
};

/// The arguments are the names of one folder's files: those to be written, and those it has now.
Rivals rivals_of(const std::vector<std::string>& new_names,
                 const std::vector<std::string>& old_names);

}  // namespace weightcast
