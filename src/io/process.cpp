#include "io/process.h"

#include <dlfcn.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "core/fail.h"
#include "core/text/text.h"

namespace weightcast::io {
namespace {

std::string library_file(const std::string& name, int version) {
#ifdef __APPLE__
  return fmt::format("lib{}.{}.dylib", name, version);
#else
  return fmt::format("lib{}.so.{}", name, version);
#endif
}

}  // namespace

std::string environment(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value == nullptr ? "" : value;
}

void set_environment_default(const std::string& name, const std::string& value) {
  ::setenv(name.c_str(), value.c_str(), 0);
}

std::filesystem::path home_folder() {
  if (const std::string home = environment("HOME"); !home.empty()) return path_from_text(home);
  const passwd* user = ::getpwuid(::getuid());
  return user != nullptr ? user->pw_dir : "/";
}

void sleep(double seconds, const Context& context) {
  constexpr double longest_nap = 0.05;
  while (seconds > 0) {
    context.throw_if_cancelled();
    std::this_thread::sleep_for(std::chrono::duration<double>(std::min(seconds, longest_nap)));
    seconds -= longest_nap;
  }
}

SharedLibrary::SharedLibrary(const std::string& name, int version)
    : file_(library_file(name, version)), handle_(::dlopen(file_.c_str(), RTLD_LAZY | RTLD_LOCAL)) {
  if (handle_ == nullptr) fail<IoError>("cannot load lib{}: {}; install it", name, ::dlerror());
}

SharedLibrary::SharedLibrary(const std::filesystem::path& file)
    : file_(path_text(file)), handle_(::dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ == nullptr) throw IoError(::dlerror());
}

void* SharedLibrary::symbol(const char* name) const {
  void* address = ::dlsym(handle_, name);
  if (address == nullptr) fail<IoError>("{} has no {}; install a newer one", file_, name);
  return address;
}

}  // namespace weightcast::io
