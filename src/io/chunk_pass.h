#pragma once

// A parallel pass over the chunks of many tensors that sums a result for each tensor.

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/chunks.h"
#include "io/system.h"

namespace weightcast {

/// Something to be read in chunks: usually one tensor.
struct ChunkedTensor {
  std::uint64_t elements;
  std::uint64_t chunk_length;
  std::uint64_t bytes;  ///< Its share of the progress.
};

inline ChunkedTensor chunked(const Tensor& tensor) {
  return {tensor.elements(), chunk_length(tensor), tensor.stored_bytes()};
}

/// Runs `work(index, range, workspace)` on every chunk, on all threads, and returns for each tensor
/// the sum of its results. They are added in order, so the sums do not depend on the threads.
template <typename Result, typename Work>
std::vector<Result> chunk_pass(std::string_view activity, std::span<const ChunkedTensor> to_read,
                               const Context& context, const Work& work) {
  struct Task {
    std::size_t input;
    Range range;
    std::uint64_t bytes;
    Result result{};
  };
  std::vector<Task> tasks;
  std::uint64_t total = 0;
  std::uint64_t longest = 0;
  for (std::size_t i = 0; i < to_read.size(); ++i) {
    const ChunkedTensor& input = to_read[i];
    for (const Range range : cut(input.elements, input.chunk_length)) {
      const double share = static_cast<double>(range.count) / static_cast<double>(input.elements);
      tasks.push_back(
          {i, range, static_cast<std::uint64_t>(share * static_cast<double>(input.bytes))});
      total += tasks.back().bytes;
      longest = std::max(longest, range.count);
    }
  }
  const auto run_task = [&](std::size_t index, Worker& worker) {
    Task& task = tasks[index];
    task.result = work(task.input, task.range, worker.workspace);
    worker.advance(task.bytes);
  };
  io::run({activity, tasks.size(), total, run_task, longest}, context);

  std::vector<Result> sums(to_read.size());
  for (const Task& task : tasks) sums[task.input] += task.result;
  return sums;
}

}  // namespace weightcast
