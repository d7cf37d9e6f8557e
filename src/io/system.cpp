#include "io/system.h"

#include <algorithm>
#include <atomic>

#include "io/inputs.h"
#include "io/relay.h"
#include "io/zip/checked.h"

namespace weightcast::io {
namespace {

/// Caps the thread count by the limits on memory and descriptors, since threads that manage to
/// start may still leave no room for buffers and files.
unsigned affordable_threads(std::uint64_t wanted) {
  // A stack of 8 MiB and a heap of 64 MiB are set aside for each, and buffers come on top.
  constexpr std::uint64_t bytes_per_thread = std::uint64_t{128} << 20;
  constexpr std::uint64_t descriptors_per_thread = 8;
  // Earlier threads' heaps count as used memory, but new threads reuse them.
  static std::atomic<unsigned> most_so_far = 1;
  const auto threads = static_cast<unsigned>(
      std::min({wanted, most_so_far + address_space_left() / bytes_per_thread,
                std::max<std::uint64_t>(descriptor_limit() / descriptors_per_thread, 1)}));
  if (threads > most_so_far) most_so_far = threads;
  return threads;
}

}  // namespace

void run(const Job& job, const Context& context) {
  if (Ambient<DeferredChecks>::get() == nullptr) {
    DeferredChecks checks;
    run(job, context);
    return checks.finish(context);
  }
  Relay relay;
  Job relayed = job;
  relayed.run = [&, checks = Ambient<DeferredChecks>::get(), inputs = Ambient<JobInputs>::get()](
                    std::size_t task, Worker& worker) {
    const AmbientContext ambient(relay.context());
    const Ambient<DeferredChecks> with_checks(checks);
    const Ambient<JobInputs> with_inputs(inputs);
    job.run(task, worker);
  };
  // A cancellation, like any error from a callback, must stop what the tasks have set off too.
  const auto serve = [&](const Progress& progress) {
    try {
      relay.pass_warnings(context);
      context.throw_if_cancelled();
      if (context.on_progress && !relay.pass_progress(context)) context.on_progress(progress);
    } catch (...) {
      relay.cancel();
      throw;
    }
  };
  const std::size_t wanted = context.threads > 0 ? context.threads : usable_cores();
  run_parallel(relayed, affordable_threads(std::min(wanted, job.tasks)), {.on_progress = serve});
}

}  // namespace weightcast::io
