#pragma once

// Running downloads and uploads in parallel, and counting their progress.

#include <algorithm>
#include <cstdint>
#include <mutex>

#include "core/job/parallel.h"
#include "hub/settings.h"
#include "io/relay.h"
#include "io/system.h"

namespace weightcast::hub {

/// One file's share of a job's progress, which bytes that go twice cannot exceed. Any thread may
/// add to it.
class Meter {
 public:
  Meter(Worker& worker, std::uint64_t bytes) : worker_(worker), left_(bytes) {}

  void add(std::uint64_t bytes) {
    const std::scoped_lock lock(mutex_);
    bytes = std::min(bytes, left_);
    left_ -= bytes;
    worker_.advance(bytes);
  }

  void finish() { add(UINT64_MAX); }

 private:
  Worker& worker_;
  std::mutex mutex_;
  std::uint64_t left_;
};

/// Runs transfers side by side. They wait on the network, so the number of cores does not matter.
inline void run_transfers(const Job& job, Context context) {
  context.threads = most_connections;
  io::run(job, context);
}

/// Transfers the parts of one file side by side, from inside that file's task. The file's `Meter`
/// has the progress.
inline void run_parts(std::size_t count, const std::function<void(std::size_t)>& transfer) {
  run_transfers({"", count, 0, [&](std::size_t part, Worker& /*worker*/) { transfer(part); }},
                io::AmbientContext::get());
}

}  // namespace weightcast::hub
