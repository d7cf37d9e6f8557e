#pragma once

// How a verb runs and reports, which is all that differs between the command, Python and JSON.

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

#include "weightcast/context.h"
#include "weightcast/notes.h"

namespace weightcast::commands {

struct Job : Context {
  /// Whether the request was typed on the command line.
  bool is_typed = false;
  bool wants_json = true;
  bool is_quiet = false;
  std::function<void(const std::string&)> on_note{};
  /// Progress that is counted in steps, with the seconds since the first began.
  std::function<void(std::size_t done, std::size_t total, double seconds)> on_step{};

  std::string unless_quiet(const std::string& summary) const { return is_quiet ? "" : summary; }

  void note(const std::string& text) const;

  /// Passes on each note, after "place: " if a place is given. A program may not show its notes, so
  /// it gets each guess as a warning.
  void tell(const Notes& notes, std::string_view place = {}) const;

  /// Throws `UsageError`. Unless the request was typed, the message's flags are spelled as keys.
  [[noreturn]] void refuse(std::string message) const;
};

}  // namespace weightcast::commands
