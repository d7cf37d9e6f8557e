#include "io/system.h"

#include <sched.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <thread>

#include "io/relay.h"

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

}  // namespace

void run(const Job& job, const Context& context) {
  Relay relay;
  Job relayed = job;
  relayed.run = [&](std::size_t task, Worker& worker) {
    const AmbientContext ambient(relay.context());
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
  run_parallel(relayed, context.threads > 0 ? context.threads : usable_cores(),
               {.on_progress = serve});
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

void survive_closed_pipes() { std::signal(SIGPIPE, SIG_IGN); }

void allow_many_open_files() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = std::max(limit.rlim_cur, std::min<rlim_t>(limit.rlim_max, 1 << 17));
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace weightcast::io
