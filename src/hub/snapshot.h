#pragma once

#include <string>
#include <vector>

#include "hub/remote_file.h"
#include "hub/repository.h"

namespace weightcast::hub {

/// A repository at one commit. Everything is fetched by that, so a branch may move meanwhile.
struct Snapshot {
  std::string commit;
  Listing files;
  /// Whether the cache is all that there is to read from.
  bool is_offline = false;
  std::vector<std::string> notes{};
};

/// Asks the Hub what the revision is now. If it cannot be asked, the cache answers.
Snapshot find_snapshot(Repository& repository, const Context& context);

/// The commit in the Hub's description of a revision.
std::string commit_in(const Json& description);

}  // namespace weightcast::hub
