// Preloaded into the command, this makes the Nth of some system calls go wrong. See faults.py.

#include <dlfcn.h>
#include <linux/fcntl.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

extern "C" int raise(int number);

namespace {

/// Whether a variable of comma-separated words has this one.
bool lists(const char* variable, const char* word) {
  const char* words = std::getenv(variable);
  char wanted[32];
  std::snprintf(wanted, sizeof wanted, ",%s,", word);
  return words != nullptr && std::strstr(words, wanted) != nullptr;
}

int number_in(const char* variable) {
  const char* text = std::getenv(variable);
  return text == nullptr ? 0 : std::atoi(text);
}

/// The error to give, or 0 to make the call.
int fault_at(const char* call) {
  static std::atomic<int> calls = 0;
  if (!lists("FAULT_CALLS", call)) return 0;
  const int late = ++calls - number_in("FAULT_AT");
  if (late < 0 || late >= number_in("FAULT_COUNT")) return 0;
  std::fprintf(stderr, "[fault at %s]\n", call);
  if (const int signal = number_in("FAULT_SIGNAL")) raise(signal);
  return number_in("FAULT_ERRNO");
}

long forward(const char* symbol, const char* call, bool is_lacking, const long (&with)[6]) {
  if (const int error = is_lacking ? EOPNOTSUPP : fault_at(call)) {
    errno = error;
    return -1;
  }
  if (std::strcmp(call, "fsync") == 0) return 0;  // A kill loses no cache, so it need not wait.
  using Call = long(long, long, long, long, long, long);
  return reinterpret_cast<Call*>(dlsym(RTLD_NEXT, symbol))(with[0], with[1], with[2], with[3],
                                                           with[4], with[5]);
}

bool lacks(const char* feature) { return lists("FAULT_LACKING", feature); }

}  // namespace

// Every argument of these is an integer or a pointer, so one signature serves.
#define INTERCEPT(symbol, call, is_lacking)                                   \
  long wrapped_##symbol(long, long, long, long, long, long) __asm__(#symbol); \
  long wrapped_##symbol(long a, long b, long c, long d, long e, long f) {     \
    return forward(#symbol, call, is_lacking, {a, b, c, d, e, f});            \
  }

INTERCEPT(open, "open", (b & O_TMPFILE) == O_TMPFILE && lacks("nameless"))
INTERCEPT(pthread_create, "thread", false)
INTERCEPT(pread, "read", false)
INTERCEPT(pwrite, "write", false)
INTERCEPT(fallocate, "reserve", lacks("reserve"))
INTERCEPT(fsync, "fsync", false)
INTERCEPT(mkdir, "mkdir", false)
INTERCEPT(rename, "rename", false)
INTERCEPT(renameat2, "rename", lacks("renameat2"))
INTERCEPT(linkat, "link", lacks("link"))
INTERCEPT(symlink, "link", lacks("link"))
INTERCEPT(unlink, "unlink", false)
INTERCEPT(remove, "unlink", false)
INTERCEPT(rmdir, "unlink", false)
