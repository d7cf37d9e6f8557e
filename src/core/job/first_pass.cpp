#include "core/job/first_pass.h"

#include <algorithm>
#include <set>
#include <utility>

#include "core/sizes.h"

namespace weightcast {
namespace {

/// Counts the steps that this thread is inside, which nest when a pass is run on demand.
struct RunningStep {
  RunningStep() { ++depth; }
  ~RunningStep() { --depth; }
  RunningStep(const RunningStep&) = delete;
  RunningStep& operator=(const RunningStep&) = delete;

  static inline thread_local int depth = 0;
};

void collect_passes(std::span<const Tensor> tensors, std::set<const TensorSource*>& seen,
                    std::vector<const Measurement*>& passes) {
  for (const Tensor& tensor : tensors) {
    const auto* pass = dynamic_cast<const Measurement*>(&tensor.source());
    if (!seen.insert(&tensor.source()).second || (pass != nullptr && pass->is_done())) continue;
    collect_passes(tensor.source().inputs(), seen, passes);
    if (pass != nullptr && pass->steps() > 0) passes.push_back(pass);
  }
}

}  // namespace

Tensor measured(Shape shape, FirstPass pass) {
  const std::uint64_t count = checked_elements(DType::F32, shape);
  return {DType::F32, std::move(shape), std::make_shared<Measurement>(count, std::move(pass))};
}

void Measurement::fill(std::uint64_t first, std::span<float> out, Workspace& workspace) const {
  const std::scoped_lock lock(mutex_);
  while (state_.shares.next() < pass_.steps) run(state_.shares.next(), workspace);
  finish_if_complete();
  std::ranges::transform(std::span(state_.numbers).subspan(first, out.size()), out.begin(),
                         [](double number) { return static_cast<float>(number); });
}

bool Measurement::is_done() const {
  const std::scoped_lock lock(mutex_);
  return state_.is_done;
}

void Measurement::run(std::size_t step, Workspace& workspace) const {
  const RunningStep running;
  std::vector<double> share(count_);
  const Loss before = workspace.loss;
  pass_.measure(step, share, workspace);
  workspace.loss = before;

  const std::scoped_lock lock(mutex_);
  state_.numbers.resize(count_);
  state_.shares.put(step, std::move(share), [&](const std::vector<double>& due) {
    std::ranges::transform(state_.numbers, due, state_.numbers.begin(), pass_.combine);
  });
  finish_if_complete();
}

void Measurement::release() const {
  constexpr std::uint64_t most_kept_bytes = std::uint64_t{256} << 10;
  const std::scoped_lock lock(mutex_);
  if (bytes() > most_kept_bytes) state_ = {};
}

/// The caller holds the lock. If `finish` throws, the pass starts afresh for the next reader.
void Measurement::finish_if_complete() const {
  if (state_.is_done || state_.shares.next() < pass_.steps) return;
  State finished = std::exchange(state_, {});
  finished.numbers.resize(count_);
  if (pass_.finish) pass_.finish(finished.numbers);
  finished.is_done = true;
  state_ = std::move(finished);
}

bool is_in_first_pass() { return RunningStep::depth > 0; }

std::vector<const Measurement*> passes_before(std::span<const Tensor> tensors) {
  std::set<const TensorSource*> seen;
  std::vector<const Measurement*> passes;
  collect_passes(tensors, seen, passes);
  return passes;
}

}  // namespace weightcast
