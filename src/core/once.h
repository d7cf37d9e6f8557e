#pragma once

// A value that is computed on first use and shared among threads.

#include <mutex>
#include <optional>

namespace weightcast {

/// The result of a source's first pass: computed by the first thread that asks, while the others
/// wait. If the pass throws, the next to ask tries again.
template <typename T>
class Once {
 public:
  template <typename Compute>
  const T& get(const Compute& compute) const {
    const std::scoped_lock lock(mutex_);
    if (!value_) value_ = compute();
    return *value_;
  }

 private:
  mutable std::mutex mutex_;
  mutable std::optional<T> value_;
};

}  // namespace weightcast
