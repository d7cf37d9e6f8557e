#pragma once

// What a job shares with reads that happen far below it, in sources that know of no job.

#include <utility>

namespace weightcast::io {

/// Makes `value` what `get` returns on this thread until the end of the scope.
template <typename T>
class Ambient {
 public:
  explicit Ambient(T* value) : outer_(std::exchange(current(), value)) {}
  ~Ambient() { current() = outer_; }
  Ambient(const Ambient&) = delete;
  Ambient& operator=(const Ambient&) = delete;

  /// Null if there is none.
  static T* get() { return current(); }

 private:
  static T*& current() {
    thread_local T* value = nullptr;
    return value;
  }

  T* outer_;
};

}  // namespace weightcast::io
