#include "runtime/openvino/api.h"

#include <cstdlib>
#include <sstream>

#include "core/fail.h"
#include "core/text/pattern.h"
#include "runtime/failure.h"
#include "runtime/find_library.h"

namespace weightcast::runtime::ov {
namespace {

constexpr Distribution distribution{"OpenVINO", "openvino_c", "WEIGHTCAST_OPENVINO",
                                    "openvino/libs", "openvino"};

std::string version_of(const io::SharedLibrary& library) {
  struct Version {
    const char* build;
    const char* description;
  } version{};
  if (library.function<int(Version*)>("ov_get_openvino_version")(&version) != 0) {
    fail<IoError>("it does not tell its version");
  }
  const std::string build = version.build;
  library.function<void(Version*)>("ov_version_free")(&version);
  return build.substr(0, build.find('-'));
}

/// Older releases number the element types differently, and would take F32 for F16.
void require_recent(const io::SharedLibrary& library) {
  const std::string version = version_of(library);
  char* rest = nullptr;
  const unsigned long year = std::strtoul(version.c_str(), &rest, 10);
  const unsigned long release = *rest == '.' ? std::strtoul(rest + 1, nullptr, 10) : 0;
  if (std::pair(year, release) < std::pair(2025UL, 1UL)) {
    fail<IoError>("it is version {}, and 2025.1 or later is needed", version);
  }
}

Api load() {
  const io::SharedLibrary found = find_library(distribution, require_recent);
  return {found, version_of(found)};
}

/// Each layer that an error passes through puts a line with its source file in front.
std::string without_trail(const std::string& message) {
  static const Pattern trail(R"(^(Exception from \S+:\d+:)?\s*$)");
  std::string kept;
  std::istringstream lines(message);
  for (std::string line; std::getline(lines, line);) {
    if (!trail.found_in(line)) kept += (kept.empty() ? "" : "\n  ") + line;
  }
  return kept;
}

}  // namespace

const Api& api() {
  static const Api loaded = load();
  return loaded;
}

void check(int status) {
  if (status == 0) return;
  if (status == bad_argument) fail<Failure>("OpenVINO refused an argument");
  const Owned<char> message(api().get_last_err_msg(), api().free);
  fail<Failure>("OpenVINO: {}",
                message ? without_trail(message.get()) : fmt::format("status {}", status));
}

}  // namespace weightcast::runtime::ov
