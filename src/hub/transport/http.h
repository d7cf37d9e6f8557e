#pragma once

// A single HTTP request and its response, through libcurl.

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/byte_source.h"
#include "hub/settings.h"
#include "weightcast/context.h"
#include "weightcast/hub.h"

namespace weightcast::hub {

struct Response {
  std::string url;
  int status = 0;
  /// By their names in lower case.
  std::multimap<std::string, std::string> headers{};
  std::string body{};

  bool ok() const { return status / 100 == 2; }

  /// Empty if there is none.
  std::string header(const std::string& name) const;
};

struct Request {
  std::string url;
  std::string method = "GET";
  std::vector<std::string> headers{};
  SharedBytes body{};
  /// Whether to send the token. Even if set, it goes only to the Hub's own origin.
  bool with_token = true;
  /// Takes the body of a successful response piece by piece, in place of `Response::body`.
  std::function<void(const Response&, std::string_view)> on_received{};
  std::function<void(std::uint64_t bytes)> on_sent{};
};

/// A failure that is worth a retry.
struct Transient : HubError {
  explicit Transient(std::string message, double seconds = 0)
      : HubError(std::move(message)), wait(seconds) {}

  /// The seconds that the server asked to be left alone for.
  double wait;
};

/// One request at a time, over sockets that stay open between them. It follows no redirect.
class Connection {
 public:
  Connection();

  /// Throws only if no whole response came.
  Response perform(const Request& request, const Settings& settings, const Context& context);

 private:
  std::unique_ptr<void, void (*)(void*)> handle_;
};

}  // namespace weightcast::hub
