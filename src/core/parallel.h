#pragma once

// Running a job's tasks on several threads, with progress, cancellation and errors.

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>

#include "weightcast/context.h"
#include "weightcast/workspace.h"

namespace weightcast {

/// One thread's view of a running job.
class Worker {
 public:
  Worker(std::atomic<std::uint64_t>& done, const std::atomic<bool>& abandoned)
      : done_(done), abandoned_(abandoned) {}

  /// Records progress, and throws `Cancelled` once the job is given up. Long tasks call it often.
  void advance(std::uint64_t bytes);

  Workspace workspace;

 private:
  std::atomic<std::uint64_t>& done_;
  const std::atomic<bool>& abandoned_;
};

struct Job {
  std::string_view activity;
  std::size_t tasks = 0;
  std::uint64_t bytes = 0;  ///< What the calls to `Worker::advance` will add up to.
  std::function<void(std::size_t task, Worker&)> run;
  /// The most elements that a task reads at once. Long reads, as in transposing, mean fewer
  /// threads.
  std::uint64_t longest_read = 0;
};

/// Runs the tasks, in order of starting, on as many of `threads` threads as the system gives, while
/// the caller's thread serves the context's callbacks. If several fail, the earliest task's error
/// is thrown, so the message does not depend on timing.
void run_parallel(const Job& job, unsigned threads, const Context& context);

}  // namespace weightcast
