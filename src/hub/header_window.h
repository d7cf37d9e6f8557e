#pragma once

// The read-ahead buffer through which a remote file's header is parsed.

#include <cstdint>
#include <mutex>
#include <span>
#include <string>

#include "hub/fetcher.h"

namespace weightcast::hub {

/// Serves a parser's many small reads of a remote file from few requests. While the reads go on in
/// order the requests double, so a header of any length takes few, and at most twice its bytes.
class HeaderWindow {
 public:
  void read(const Fetcher& file, std::uint64_t offset, std::span<std::byte> out,
            const Context& context);

  void clear();

 private:
  std::mutex mutex_;
  std::uint64_t start_ = 0;
  std::string bytes_;
  std::uint64_t step_ = 0;
};

}  // namespace weightcast::hub
