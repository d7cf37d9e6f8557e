#pragma once

// The HTTP client for the Hub: a pool of connections, redirects, retries and the token.

#include <condition_variable>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "hub/transport/http.h"

namespace weightcast::hub {

/// Requests from any number of threads, over a few connections. It alone handles the token.
class Client {
 public:
  explicit Client(const HubOptions& options) : settings_(options) {}

  const Settings& settings() const { return settings_; }

  /// Follows redirects. Throws `Transient` for a failure or a status that is worth another try.
  Response send_once(Request request, const Context& context);

  /// Like `send_once`, but retries transient failures.
  Response send(const Request& request, const Context& context);

  bool is_on_hub(const std::string& url) const;

  /// A mirror passes on links to the Hub itself, which must be turned back to the mirror.
  std::string on_endpoint(const std::string& url) const;

  /// Makes a server's text fit for a message: short, printable, and without the token.
  std::string redacted(std::string text) const;

 private:
  Connection borrow(const Context& context);
  void give_back(Connection connection);
  Response perform(Request request, const Context& context);
  void pass_on_warnings(const Response& response, const Context& context);

  Settings settings_;
  std::mutex mutex_;
  std::condition_variable returned_;
  unsigned lent_ = 0;
  std::vector<Connection> idle_;
  std::set<std::string> warned_topics_;
};

/// The waits between the tries of one piece of work.
class Backoff {
 public:
  explicit Backoff(const Settings& settings) : first_wait_(settings.first_wait) {}

  /// Announces the failure and waits, or throws `HubError` if it is time to give up.
  void wait_after(const Transient& failure, const Context& context);

  /// Forgets earlier failures. Call it when a try makes progress.
  void reset() { failures_ = 0; }

 private:
  double first_wait_;
  int failures_ = 0;
};

}  // namespace weightcast::hub
