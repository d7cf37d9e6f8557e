#pragma once

// A parallel pass over the chunks of many tensors that sums a result for each tensor.

#include <cstddef>
#include <filesystem>
#include <mutex>
#include <span>
#include <string_view>
#include <vector>

#include "core/job/chunk_job.h"
#include "core/job/in_order.h"
#include "io/system.h"

namespace weightcast {

/// Runs `work(index, range, workspace)` on every chunk, on all threads, and returns for each tensor
/// the sum of its results. They are added in order, so the sums do not depend on the threads.
template <typename Result, typename Work>
std::vector<Result> chunk_pass(std::string_view activity, std::span<const ChunkedTensor> to_read,
                               const Context& context, const Work& work,
                               const std::filesystem::path& model = {}) {
  std::vector<Result> sums(to_read.size());
  std::vector<InOrder<Result>> results(to_read.size());
  std::mutex mutex;
  const auto add_chunk = [&](std::size_t i, Range range, Workspace& workspace) {
    Result result = work(i, range, workspace);
    const std::scoped_lock lock(mutex);
    results[i].put(range.first / to_read[i].chunk_length, std::move(result),
                   [&](const Result& due) { sums[i] += due; });
  };
  io::run(chunk_job(activity, to_read, add_chunk, model), context);
  return sums;
}

}  // namespace weightcast
