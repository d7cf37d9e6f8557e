#pragma once

// The base class of every command, with the options that all of them take, and the exit statuses.

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "cli/console.h"
#include "cli/parser.h"
#include "weightcast/weightcast.h"

namespace weightcast::cli {

enum ExitStatus : std::uint8_t { done = 0, found_something = 1, failed = 2 };

class Command {
 public:
  virtual ~Command() = default;

  /// Binds the command's arguments to its members.
  virtual void describe(Parser& parser) = 0;
  virtual ExitStatus run(Console& console) = 0;

 protected:
  /// Declares --json, --quiet, --threads and --family.
  void describe_common(Parser& parser);
  Context context_for(Console& console) const;

  bool json_ = false;
  bool quiet_ = false;

 private:
  unsigned threads_ = 0;
  std::vector<std::string> family_files_;
};

}  // namespace weightcast::cli
