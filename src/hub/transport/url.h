#pragma once

// Parsing URLs and resolving redirects.

#include <string>

namespace weightcast::hub {

/// A URL as libcurl reads it, so that the host which is judged is the host which is reached.
struct Url {
  /// `reference` may be relative to `base`. Throws `HubError` unless the result is HTTP or HTTPS.
  explicit Url(const std::string& base, const std::string& reference = "");

  bool is_secure() const { return origin.starts_with("https:"); }

  std::string text;
  std::string origin;  ///< Scheme, host and port.
  std::string host;    ///< All that a message may show, since a query can be a signature.
};

}  // namespace weightcast::hub
