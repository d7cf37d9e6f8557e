#pragma once

// What a process finds around it: variables, shared libraries, and time.

#include <filesystem>
#include <string>

#include "weightcast/context.h"

namespace weightcast::io {

/// Empty if the variable is not set.
std::string environment(const std::string& name);

/// Does nothing if the variable is set, even to nothing.
void set_environment_default(const std::string& name, const std::string& value);

std::filesystem::path home_folder();

/// Waits, and throws `Cancelled` as soon as the context says so.
void sleep(double seconds, const Context& context);

/// A library that is loaded at run time, and stays loaded.
class SharedLibrary {
 public:
  /// By the parts of its file name, such as "curl" and 4. Throws `IoError`.
  SharedLibrary(const std::string& name, int version);

  /// By its path, or by a file name for the loader to look up. The `IoError` holds only the
  /// loader's reason.
  explicit SharedLibrary(const std::filesystem::path& file);

  const std::string& file() const { return file_; }

  template <typename Function>
  Function* function(const char* name) const {
    return reinterpret_cast<Function*>(symbol(name));
  }

 private:
  void* symbol(const char* name) const;

  std::string file_;
  void* handle_;
};

}  // namespace weightcast::io
