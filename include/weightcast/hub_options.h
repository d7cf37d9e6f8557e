#pragma once

// The options for reaching the Hub, which opening, pulling and pushing share.

#include <filesystem>
#include <string>

namespace weightcast {

/// What is left empty comes from the HF_* variables and the token file, as in huggingface_hub.
struct HubOptions {
  /// A branch, tag or commit, for an address that names none.
  std::string revision{};
  std::string token{};
  std::filesystem::path cache{};
  /// Make no request, and use what the cache holds.
  bool offline = false;
  /// Fetch files again although they are there.
  bool force_download = false;
  /// Send no token but the one given here.
  bool no_stored_token = false;
};

}  // namespace weightcast
