#pragma once

// Reading byte ranges of a file on the Hub, with retries.

#include <cstdint>
#include <functional>
#include <mutex>
#include <string>
#include <string_view>

#include "hub/remote_file.h"
#include "hub/repository.h"
#include "weightcast/tensor.h"

namespace weightcast::hub {

/// Asked for part of a file, the server began to send all of it.
struct RangeIgnored : HubError {
  RangeIgnored()
      : HubError(
            "the server ignores range requests, so part of a file cannot be read; fetch it "
            "whole first, with 'weightcast pull'") {}
};

/// Fetches ranges of one file, for many threads at once.
class Fetcher {
 public:
  using Sink = std::function<void(std::uint64_t offset, std::string_view bytes)>;

  Fetcher(Repository& repository, const std::string& commit, const RemoteFile& file)
      : repository_(repository), file_(file), url_(repository.file_url(commit, file.path)) {}

  const RemoteFile& file() const { return file_; }

  /// Gives `sink` each byte of the range once and in order, through dropped connections and expired
  /// links.
  void fetch(Range range, const Sink& sink, const Context& context) const;

  std::string read(Range range, const Context& context) const;

 private:
  /// The offset of the first byte in a response to a request from `wanted` on.
  std::uint64_t start_of(const Response& response, std::uint64_t wanted, bool is_whole) const;

  std::string location() const;
  void set_location(const std::string& url) const;

  Repository& repository_;
  const RemoteFile& file_;
  std::string url_;
  mutable std::mutex mutex_;
  /// Where `url_` last redirected to. Going there directly spares the Hub's rate limit.
  mutable std::string location_ = url_;
};

}  // namespace weightcast::hub
