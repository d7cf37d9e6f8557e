#pragma once

// Running a job's tasks on several threads, with progress, cancellation and errors.

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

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

/// A run of a job's tasks that waits for other such runs. Threads go on to later ones meanwhile.
struct JobStage {
  std::size_t first;
  std::size_t end;
  /// The indices of the earlier stages whose results this one needs.
  std::vector<std::size_t> after{};
  /// The memory that its result takes, until `release` is called after the last stage that needs
  /// it.
  std::uint64_t held_bytes = 0;
  std::function<void()> release{};
};

struct Job {
  std::string_view activity;
  std::size_t tasks = 0;
  std::uint64_t bytes = 0;  ///< What the calls to `Worker::advance` will add up to.
  std::function<void(std::size_t task, Worker&)> run{};
  /// The most elements that a task reads at once. Long reads, as in transposing, mean fewer
  /// threads.
  std::uint64_t longest_read = 0;
  /// Empty if no task waits for another. Otherwise the stages cover all tasks, in order.
  std::vector<JobStage> stages{};
};

/// Runs the tasks, the earliest that can start first, on as many of `threads` threads as the system
/// gives, while the caller's thread serves the context's callbacks. If several fail, the earliest
/// task's error is thrown, so the message does not depend on timing.
void run_parallel(const Job& job, unsigned threads, const Context& context);

}  // namespace weightcast
