#include "core/job/chunk_job.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "core/job/first_pass.h"
#include "core/place.h"

namespace weightcast {

Job chunk_job(std::string_view activity, std::span<const ChunkedTensor> to_read, ChunkWork work,
              const std::filesystem::path& model) {
  /// What the tasks of a stage are: the steps of `pass` or, without one, the chunks of the input.
  struct Purpose {
    std::size_t input;
    const Measurement* pass;
    std::size_t first_task;
  };
  Job job{activity};
  std::vector<Purpose> purposes;
  std::vector<std::size_t> task_counts(to_read.size());
  std::unordered_map<const Measurement*, std::size_t> stage_of;
  const auto add_stage = [&](std::size_t input, const Measurement* pass, std::size_t tasks,
                             std::vector<std::size_t> after) {
    purposes.push_back({input, pass, job.tasks});
    job.stages.push_back({job.tasks, job.tasks + tasks, std::move(after)});
    job.tasks += tasks;
  };
  for (std::size_t i = 0; i < to_read.size(); ++i) {
    const ChunkedTensor& input = to_read[i];
    if (input.elements == 0) continue;
    const std::size_t first_task = job.tasks;
    std::vector<std::size_t> passes;
    for (const Measurement* pass : passes_before(input.reads)) {
      if (stage_of.try_emplace(pass, job.stages.size()).second) {
        add_stage(i, pass, pass->steps(), passes);
        job.stages.back().held_bytes = pass->bytes();
        job.stages.back().release = [pass] { pass->release(); };
      }
      passes.push_back(stage_of[pass]);
    }
    add_stage(i, nullptr, round_up(input.elements, input.chunk_length) / input.chunk_length,
              passes);
    task_counts[i] = job.tasks - first_task;
    job.bytes += input.bytes;
    job.longest_read = std::max(job.longest_read, std::min(input.chunk_length, input.elements));
  }
  job.run = [=, work = std::move(work)](std::size_t task, Worker& worker) {
    const Purpose& purpose =
        *std::prev(std::ranges::upper_bound(purposes, task, {}, &Purpose::first_task));
    const ChunkedTensor& input = to_read[purpose.input];
    const std::size_t step = task - purpose.first_task;
    if (purpose.pass != nullptr) {
      on_tensor(model, input.name, [&] { purpose.pass->run(step, worker.workspace); });
    } else {
      const std::uint64_t first = step * input.chunk_length;
      work(purpose.input, {first, std::min(input.chunk_length, input.elements - first)},
           worker.workspace);
    }
    // An input's passes and chunks share its bytes evenly, and its first chunk takes the remainder.
    const std::size_t tasks = task_counts[purpose.input];
    const bool is_first = purpose.pass == nullptr && step == 0;
    worker.advance(input.bytes / tasks + (is_first ? input.bytes % tasks : 0));
  };
  return job;
}

}  // namespace weightcast
