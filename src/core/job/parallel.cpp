#include "core/job/parallel.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <future>
#include <list>
#include <mutex>
#include <optional>
#include <system_error>
#include <vector>

#include "weightcast/error.h"

namespace weightcast {
namespace {

constexpr std::chrono::milliseconds poll_interval{50};

// Buffers for all threads together, at a generous guess of the bytes that an element needs.
constexpr std::uint64_t buffer_budget = std::uint64_t{448} << 20;
constexpr std::uint64_t bytes_per_element = 12;

// The results of stages that are waiting to be used. One that is larger runs alone.
constexpr std::uint64_t held_budget = std::uint64_t{64} << 20;

class Run {
 public:
  explicit Run(const Job& job) : job_(job), end_(job.tasks) {
    for (const JobStage& stage : job.stages.empty() ? std::span(&whole_, 1) : job.stages) {
      for (const std::size_t earlier : stage.after) ++states_[earlier].users;
      if (stage.end > stage.first) open_.push_back(states_.size());
      states_.push_back({stage, stage.first, stage.end - stage.first});
    }
  }

  /// `context` is null except on the thread that may call it.
  void work(const Context* context) {
    Worker worker(done_, abandoned_);
    while (const std::optional<Task> task = take()) {
      if (context != nullptr) report(*context);
      std::exception_ptr failure;
      try {
        job_.run(task->index, worker);
      } catch (...) {
        failure = std::current_exception();
      }
      finish(*task, failure);
    }
  }

  void abandon() {
    const std::scoped_lock lock(mutex_);
    abandoned_ = true;
    end_ = 0;
    changed_.notify_all();
  }

  void report(const Context& context) const {
    context.throw_if_cancelled();
    if (context.on_progress) context.on_progress({job_.activity, done_, job_.bytes});
  }

  void throw_if_failed() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  struct State {
    const JobStage& stage;
    std::size_t next;
    std::size_t unfinished;
    std::size_t users = 0;  ///< The unfinished stages that need this one.
  };
  struct Task {
    State& state;
    std::size_t index;
  };

  bool can_start(const State& state) const {
    const JobStage& stage = state.stage;
    if (state.next > stage.first) return true;
    const bool fits = stage.held_bytes == 0 || held_ + stage.held_bytes <= held_budget;
    return (fits || running_ == 0) && std::ranges::all_of(stage.after, [&](std::size_t earlier) {
             return states_[earlier].unfinished == 0;
           });
  }

  /// Waits until a task can start. Gives nothing once there are none left.
  std::optional<Task> take() {
    std::unique_lock lock(mutex_);
    while (!open_.empty() && states_[open_.front()].next < end_) {
      const auto ready = std::ranges::find_if(open_, [&](auto i) { return can_start(states_[i]); });
      if (ready == open_.end() || states_[*ready].next >= end_) {
        changed_.wait(lock);
        continue;
      }
      State& state = states_[*ready];
      if (state.next == state.stage.first) held_ += state.stage.held_bytes;
      if (state.next + 1 == state.stage.end) open_.erase(ready);
      ++running_;
      return Task{state, state.next++};
    }
    return std::nullopt;
  }

  void finish(const Task& task, const std::exception_ptr& failure) {
    const std::scoped_lock lock(mutex_);
    --running_;
    changed_.notify_all();
    if (failure && task.index < end_) {
      end_ = task.index;
      failure_ = failure;
    }
    if (--task.state.unfinished > 0) return;
    for (const std::size_t earlier : task.state.stage.after) {
      State& used = states_[earlier];
      if (--used.users > 0) continue;
      held_ -= used.stage.held_bytes;
      if (used.stage.release) used.stage.release();
    }
  }

  const Job& job_;
  const JobStage whole_{0, job_.tasks};
  std::atomic<std::uint64_t> done_ = 0;
  std::atomic<bool> abandoned_ = false;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<State> states_;
  /// The stages that have tasks left to start.
  std::list<std::size_t> open_;
  /// No task starts from here on. Those before a failed one still do, since they may fail too.
  std::size_t end_;
  std::size_t running_ = 0;
  std::uint64_t held_ = 0;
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
