#pragma once

// The command's terminal output: results, messages and the progress bar.

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "commands/job.h"

namespace weightcast::cli {

/// Results go to standard output; progress, notes, warnings and errors to standard error.
class Console {
 public:
  Console();

  /// Makes the job report here, and stop on Ctrl-C.
  void attach(commands::Job& job);

  void print(std::string_view text);
  void warn(std::string_view text) { say("warning", "33", text); }
  void error(std::string_view text) { say("error", "31", text); }

  /// Clears the progress bar, and throws if standard output could not be written. That is only a
  /// warning if the work has delivered its result.
  void finish(bool has_delivered);

 private:
  using Clock = std::chrono::steady_clock;

  void say(std::string_view label, std::string_view colour, std::string_view text);
  void show(const Progress& progress);
  void show_steps(std::size_t done, std::size_t total, double seconds);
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

}  // namespace weightcast::cli
