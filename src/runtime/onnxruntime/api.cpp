#include "runtime/onnxruntime/api.h"

#include "core/fail.h"
#include "runtime/failure.h"
#include "runtime/find_library.h"

namespace weightcast::runtime::ort {
namespace {

constexpr Distribution distribution{"ONNX Runtime", "onnxruntime", "WEIGHTCAST_ONNXRUNTIME",
                                    "onnxruntime/capi", "onnxruntime"};
constexpr std::uint32_t api_version = 18;

struct Base {
  void* const* (*table)(std::uint32_t version);
  const char* (*version)();
};

const Base& base_of(const io::SharedLibrary& library) {
  return *library.function<const Base*()>("OrtGetApiBase")();
}

/// Checks the version string, since ONNX Runtime prints when asked for an API table that it lacks.
void require_recent(const io::SharedLibrary& library) {
  const std::string version = base_of(library).version();
  if (version.starts_with("1.") && std::strtoul(version.c_str() + 2, nullptr, 10) < api_version) {
    fail<IoError>("it is version {}, and 1.{} or later is needed", version, api_version);
  }
}

void check_in(void* const* table, Status* status) {
  if (status == nullptr) return;
  constexpr int error_message = 2;
  constexpr int release_status = 93;
  std::string message = reinterpret_cast<const char* (*)(Status*)>(table[error_message])(status);
  reinterpret_cast<void (*)(Status*)>(table[release_status])(status);
  message.erase(message.find_last_not_of(" \n") + 1);
  fail<Failure>("ONNX Runtime: {}", message);
}

/// Makes an environment whose logger prints nothing. Errors still come back as a status.
Environment* silent_environment(void* const* table) {
  using Log = void(void*, int, const char*, const char*, const char*, const char*);
  using Create = Status*(Log*, void*, int, const char*, Environment**);
  constexpr int create_with_logger = 4;
  constexpr int fatal_only = 4;
  Environment* environment = nullptr;
  check_in(table, reinterpret_cast<Create*>(table[create_with_logger])(
                      [](void*, int, const char*, const char*, const char*, const char*) {},
                      nullptr, fatal_only, "weightcast", &environment));
  return environment;
}

Library load() {
  // The API's switch for telemetry comes too late: it needs an environment, and creating one
  // already sends a report.
  io::set_environment_default("ORT_DISABLE_TELEMETRY", "1");
  const io::SharedLibrary found = find_library(distribution, require_recent);
  const Base& base = base_of(found);
  void* const* table = base.table(api_version);
  if (table == nullptr) fail<IoError>("{} lacks version {} of its API", found.file(), api_version);
  return {table, base.version(), found.file(), silent_environment(table)};
}

}  // namespace

const Library& library() {
  static const Library loaded = load();
  return loaded;
}

void check(Status* status) { check_in(library().table, status); }

}  // namespace weightcast::runtime::ort
