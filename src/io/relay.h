#pragma once

// Reading a tensor can set off long work, such as a download, far from any `Context` and on a
// thread that may not call one. This is how that work reports and is cancelled.

#include <atomic>
#include <mutex>
#include <string>
#include <vector>

#include "io/ambient.h"
#include "weightcast/context.h"

namespace weightcast::io {

/// Holds what other threads report until the thread that owns a context passes it on.
class Relay {
 public:
  Relay();

  /// Any thread may use this.
  const Context& context() const { return context_; }

  void pass_warnings(const Context& owner);

  /// False unless some activity is under way.
  bool pass_progress(const Context& owner);

  void cancel() { cancelled_ = true; }

 private:
  Context context_;
  std::atomic<bool> cancelled_ = false;
  std::mutex mutex_;
  std::vector<std::string> warnings_;
  std::string activity_;
  Progress progress_;
};

/// Makes a context this thread's ambient one until the end of the scope. `run` does so for tasks.
class AmbientContext {
 public:
  explicit AmbientContext(const Context& context) : ambient_(&context) {}

  /// One without callbacks if there is none.
  static const Context& get();

 private:
  Ambient<const Context> ambient_;
};

}  // namespace weightcast::io
