#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <variant>

#include "weightcast/weightcast.h"

namespace weightcast::cli {

enum ExitStatus : std::uint8_t { done = 0, found_something = 1, failed = 2 };

struct Inspect {
  std::string model;
  InspectOptions options;
};

struct Convert {
  std::string model;
  std::string output;
  ConvertOptions options;
  bool dry_run = false;
};

struct Compare {
  std::string a;
  std::string b;
  DiffOptions options;
  std::size_t top = 0;
};

struct Verify {
  std::string model;
};

/// What all commands take.
struct Common {
  OpenOptions open;
  unsigned threads = 0;
  bool json = false;
  bool quiet = false;
};

struct Invocation {
  Common common;
  /// An `ExitStatus` if there is nothing left to do, as after --help.
  std::variant<ExitStatus, Inspect, Convert, Compare, Verify> command;
};

Invocation parse_arguments(int count, const char* const* arguments);

class Console;

ExitStatus run(const Inspect& command, const Common& common, Console& console);
ExitStatus run(const Convert& command, const Common& common, Console& console);
ExitStatus run(const Compare& command, const Common& common, Console& console);
ExitStatus run(const Verify& command, const Common& common, Console& console);

}  // namespace weightcast::cli
