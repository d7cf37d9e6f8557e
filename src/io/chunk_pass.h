#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/chunks.h"
#include "io/system.h"

namespace weightcast {

/// Something to be read in chunks: usually one tensor.
struct Subject {
  std::uint64_t elements;
  std::uint64_t chunk_length;
  std::uint64_t bytes;  ///< Its share of the progress.
};

inline Subject subject_of(const Tensor& tensor) {
  return {tensor.elements(), chunk_length(tensor), tensor.stored_bytes()};
}

/// Runs `work(subject, range, workspace)` on every chunk, on all threads, and returns for each
/// subject the sum of its results. They are added in order, so the threads leave no trace in them.
template <typename Result, typename Work>
std::vector<Result> chunk_pass(std::string_view activity, std::span<const Subject> subjects,
                               const Context& context, const Work& work) {
  struct Task {
    std::size_t subject;
    Range range;
    std::uint64_t bytes;
    Result result{};
  };
  std::vector<Task> tasks;
  std::uint64_t total = 0;
  std::uint64_t longest = 0;
  for (std::size_t i = 0; i < subjects.size(); ++i) {
    const Subject& subject = subjects[i];
    for (const Range range : cut(subject.elements, subject.chunk_length)) {
      const double share = static_cast<double>(range.count) / static_cast<double>(subject.elements);
      tasks.push_back(
          {i, range, static_cast<std::uint64_t>(share * static_cast<double>(subject.bytes))});
      total += tasks.back().bytes;
      longest = std::max(longest, range.count);
    }
  }
  const auto run_task = [&](std::size_t index, Worker& worker) {
    Task& task = tasks[index];
    task.result = work(task.subject, task.range, worker.workspace);
    worker.advance(task.bytes);
  };
  io::run({activity, tasks.size(), total, run_task, longest}, context);

  std::vector<Result> sums(subjects.size());
  for (const Task& task : tasks) sums[task.subject] += task.result;
  return sums;
}

}  // namespace weightcast
