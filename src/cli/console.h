#pragma once

// The command's terminal output: results, messages and the progress bar.

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "weightcast/context.h"

namespace weightcast::cli {

/// Results go to standard output; progress, notes, warnings and errors to standard error.
class Console {
 public:
  Console();

  /// A context that reports here and stops on Ctrl-C.
  Context context(unsigned threads, bool quiet);

  void print(std::string_view text);
  void print_line(std::string_view text) { print(std::string(text) + "\n"); }
  void note(std::string_view text) { say("note", "36", text); }
  void warn(std::string_view text) { say("warning", "33", text); }
  void error(std::string_view text) { say("error", "31", text); }

  /// Shows progress that is counted in steps and not in bytes. Call this only for a terminal.
  void show_steps(std::size_t done, std::size_t total, double seconds);

  /// Clears the progress bar, and throws if standard output could not be written.
  void finish();

 private:
  using Clock = std::chrono::steady_clock;

  void say(std::string_view label, std::string_view colour, std::string_view text);
  void show(const Progress& progress);
  void draw(double share, const std::string& figures);
  void clear_progress();

  std::optional<int> columns_;
  bool has_colour_;
  bool showing_progress_ = false;
  /// Why standard output first failed, as an `errno`.
  int output_error_ = 0;
  std::string activity_;
  Clock::time_point activity_start_;
};

/// "1.25 s", "3 min 20 s".
std::string duration_text(double seconds);

}  // namespace weightcast::cli
