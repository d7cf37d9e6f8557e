#include "io/system.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <fstream>
#include <thread>

#include "io/descriptor.h"
#include "io/inputs.h"
#include "io/relay.h"
#include "io/zip/checked.h"

namespace weightcast::io {
namespace {

std::atomic<bool> interrupt_seen = false;

unsigned usable_cores() {
#ifdef __linux__
  cpu_set_t allowed;
  if (::sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
    return static_cast<unsigned>(CPU_COUNT(&allowed));
  }
#endif
  return std::max(1U, std::thread::hardware_concurrency());
}

/// The bytes of address space that `ulimit -v` and `ulimit -d` still allow.
std::uint64_t address_space_left() {
  // Each limit, and the field of /proc/self/statm that counts against it.
  constexpr std::pair<int, int> limits[]{{RLIMIT_AS, 0}, {RLIMIT_DATA, 5}};
  std::uint64_t left = RLIM_INFINITY;
  for (const auto& [resource, field] : limits) {
    rlimit limit{};
    if (::getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) continue;
    std::ifstream fields("/proc/self/statm");
    std::uint64_t pages = 0;
    for (int i = 0; i <= field; ++i) fields >> pages;
    const std::uint64_t used = pages * static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE));
    left = std::min(left, limit.rlim_cur - std::min<std::uint64_t>(used, limit.rlim_cur));
  }
  return left;
}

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

std::optional<int> terminal_columns(std::FILE* stream) {
  winsize size{};
  if (::ioctl(::fileno(stream), TIOCGWINSZ, &size) != 0) return std::nullopt;
  return size.ws_col > 0 ? size.ws_col : 80;
}

void catch_interrupts() {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction action{};
    // nohup asks for SIGHUP to be ignored.
    if (number == SIGHUP && ::sigaction(number, nullptr, &action) == 0 &&
        action.sa_handler == SIG_IGN) {
      continue;
    }
    action.sa_handler = [](int /*number*/) { interrupt_seen = true; };
    action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
    ::sigaction(number, &action, nullptr);
  }
  std::signal(SIGXFSZ, SIG_IGN);
}

bool interrupted() { return interrupt_seen; }

void survive_closed_streams() {
  std::signal(SIGPIPE, SIG_IGN);
  // A closed stream is reopened, or a later file would get its number and receive its messages.
  for (const int number : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(number, F_GETFD) < 0) ::open("/dev/null", O_RDONLY);
  }
}

void end_as_on_closed_pipe() {
  std::signal(SIGPIPE, SIG_DFL);
  std::raise(SIGPIPE);
}

void allow_many_open_files() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = std::max(limit.rlim_cur, std::min<rlim_t>(limit.rlim_max, 1 << 17));
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace weightcast::io
