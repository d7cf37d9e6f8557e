#pragma once

// What every operation takes: a thread count, and callbacks to report and to cancel.

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace weightcast {

struct Family;

/// How far one pass over the data has come, in bytes of input.
struct Progress {
  std::string_view activity;
  std::uint64_t done = 0;
  std::uint64_t total = 0;
};

/// How an operation runs and reports. Callbacks are optional, and are only ever called on the
/// thread that called the operation.
struct Context {
  /// Worker threads; 0 means one for each core that this process may use.
  unsigned threads = 0;
  std::function<void(const std::string&)> on_warning{};
  std::function<void(const Progress&)> on_progress{};
  /// Polled several times a second. Returning true makes the operation throw `Cancelled`.
  std::function<bool()> cancelled{};
  /// Families from `load_family`. They are tried before the built-in families, the last one first.
  std::vector<std::shared_ptr<const Family>> families{};

  void warn(const std::string& message) const;
  void throw_if_cancelled() const;
};

}  // namespace weightcast
