#include "core/parallel.h"

#include <algorithm>
#include <chrono>
#include <exception>
#include <future>
#include <mutex>
#include <system_error>
#include <vector>

#include "weightcast/error.h"

namespace weightcast {
namespace {

constexpr std::chrono::milliseconds poll_interval{50};

// Buffers for all threads together, at a generous guess of the bytes that an element needs.
constexpr std::uint64_t buffer_budget = std::uint64_t{448} << 20;
constexpr std::uint64_t bytes_per_element = 12;

class Run {
 public:
  explicit Run(const Job& job) : job_(job), failed_task_(job.tasks) {}

  /// `context` is null except on the thread that may call it.
  void work(const Context* context) {
    Worker worker(done_, abandoned_);
    for (std::size_t task = next_++; task < job_.tasks; task = next_++) {
      if (context != nullptr) report(*context);
      try {
        job_.run(task, worker);
      } catch (...) {
        next_ = job_.tasks;
        const std::scoped_lock lock(mutex_);
        if (task < failed_task_) {
          failed_task_ = task;
          failure_ = std::current_exception();
        }
      }
    }
  }

  void abandon() {
    abandoned_ = true;
    next_ = job_.tasks;
  }

  void report(const Context& context) const {
    context.throw_if_cancelled();
    if (context.on_progress) context.on_progress({job_.activity, done_, job_.bytes});
  }

  void throw_if_failed() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  const Job& job_;
  std::atomic<std::size_t> next_ = 0;
  std::atomic<std::uint64_t> done_ = 0;
  std::atomic<bool> abandoned_ = false;
  std::mutex mutex_;
  std::size_t failed_task_;
  std::exception_ptr failure_;
};

/// False if the system has no more threads to give.
bool add_worker(Run& run, std::vector<std::future<void>>& workers) try {
  workers.push_back(std::async(std::launch::async, &Run::work, &run, nullptr));
  return true;
} catch (const std::system_error&) {
  return false;
}

}  // namespace

void Worker::advance(std::uint64_t bytes) {
  done_.fetch_add(bytes, std::memory_order_relaxed);
  if (abandoned_.load(std::memory_order_relaxed)) throw Cancelled();
}

void run_parallel(const Job& job, unsigned threads, const Context& context) {
  if (job.tasks == 0) return;
  const std::uint64_t affordable = buffer_budget / (job.longest_read * bytes_per_element + 1);
  const auto count =
      std::min<std::uint64_t>({threads, job.tasks, std::max<std::uint64_t>(affordable, 1)});
  Run run(job);
  run.report(context);
  std::vector<std::future<void>> workers;  // Destroying one waits for its thread.
  try {
    while (workers.size() < count && add_worker(run, workers)) {
    }
    if (workers.empty()) run.work(&context);
    for (const std::future<void>& worker : workers) {
      while (worker.wait_for(poll_interval) == std::future_status::timeout) run.report(context);
    }
  } catch (...) {
    run.abandon();
    throw;
  }
  run.throw_if_failed();
  run.report(context);
}

}  // namespace weightcast
