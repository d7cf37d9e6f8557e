// Naming and loading shared libraries, and asking Python where its own are, on POSIX systems.

#include <dlfcn.h>

#include <cstdio>

#include "core/fail.h"
#include "core/text/text.h"
#include "io/os/os.h"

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

std::vector<std::string> loader_names(std::string_view name) {
#ifdef __APPLE__
  return {fmt::format("lib{}.dylib", name)};
#else
  return {fmt::format("lib{}.so", name), fmt::format("lib{}.so.1", name)};
#endif
}

std::string library_file_pattern(std::string_view name) {
  return fmt::format(R"(^lib{}(\.so(\.\d+)*|(\.\d+)*\.dylib)$)", name);
}

std::string python_search_path() {
  constexpr const char* command =
      "python3 -c 'import sys; print(*sys.path, sep=chr(10))' 2>/dev/null </dev/null";
  std::FILE* python = ::popen(command, "r");  // NOLINT(bugprone-command-processor): a constant.
  if (python == nullptr) return {};
  std::string text;
  for (int byte = std::fgetc(python); byte != EOF; byte = std::fgetc(python)) {
    text += static_cast<char>(byte);
  }
  ::pclose(python);
  return text;
}

}  // namespace weightcast::io
