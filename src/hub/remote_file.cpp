#include "hub/remote_file.h"

#include <utility>

#include "core/fail.h"
#include "core/sizes.h"
#include "core/text/text.h"
#include "hub/address.h"
#include "weightcast/hub.h"

namespace weightcast::hub {

void add_checked(Listing& listing, RemoteFile file) {
  if (!stays_inside(file.path)) {
    fail<HubError>("the repository lists {}, which is not a safe name for a file",
                   quote(file.path));
  }
  if (file.hash.starts_with('*')) {
    file.hash.clear();
  } else if (!is_hash(file.hash) || file.size > max_size) {
    fail<HubError>("the repository lists {} with an impossible hash or size", quote(file.path));
  }
  const std::string path = file.path;
  listing.insert_or_assign(path, std::move(file));
}

void check_hash(const RemoteFile& file, Digest& digest) {
  if (const std::string found = digest.finish(); found != file.hash) {
    fail<HubError>("its bytes have the hash {}, but the Hub lists {}; nothing was kept", found,
                   file.hash);
  }
}

}  // namespace weightcast::hub
