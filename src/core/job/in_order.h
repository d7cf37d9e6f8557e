#pragma once

// Adds up results in the order of their steps, so that a sum does not depend on the threads.

#include <cstddef>
#include <map>
#include <utility>

namespace weightcast {

template <typename T>
class InOrder {
 public:
  /// Calls `add` with each result whose turn has come. A step that is repeated is ignored.
  template <typename Add>
  void put(std::size_t step, T result, const Add& add) {
    if (step >= next_) early_.emplace(step, std::move(result));
    while (const auto due = early_.extract(next_)) {
      add(due.mapped());
      ++next_;
    }
  }

  std::size_t next() const { return next_; }

 private:
  std::size_t next_ = 0;
  std::map<std::size_t, T> early_;
};

}  // namespace weightcast
