#pragma once

// Resolving a revision to a commit and its list of files, from the Hub or from the cache.

#include <string>

#include "hub/remote_file.h"
#include "hub/repository.h"
#include "weightcast/notes.h"

namespace weightcast::hub {

/// A repository at one commit. Everything is fetched by the commit, so a branch may move meanwhile.
struct Snapshot {
  std::string commit;
  Listing files;
  /// Whether the cache is all that there is to read from.
  bool is_offline = false;
  Notes notes{};
};

/// Asks the Hub what the revision is now. The cache answers in offline mode, and where the revision
/// is a commit's hash.
Snapshot find_snapshot(Repository& repository, const Context& context);

/// The commit that the revision is at, and its files. These never use the cache.
std::string head_of(Repository& repository, const Context& context);
Listing list_head(Repository& repository, const Context& context);

/// The commit in the Hub's description of a revision.
std::string commit_in(const Json& description);

}  // namespace weightcast::hub
