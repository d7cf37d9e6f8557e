#include "cli/console.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <functional>

#include "commands/reports/text.h"
#include "core/fail.h"
#include "core/text/text.h"
#include "core/text/unicode.h"
#include "hub/settings.h"
#include "io/descriptor.h"
#include "io/process.h"
#include "io/system.h"

namespace weightcast::cli {
namespace {

using commands::duration_text;

// Work that is over sooner shows no bar at all.
constexpr double seconds_before_progress = 0.1;
constexpr int widest_bar = 30;

void write(std::FILE* stream, std::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stream);
}

/// Escapes control characters, as the last guard for text that was not made `printable`. Newlines
/// and tabs stay, and the escapes are JSON's own, so a JSON document keeps its meaning.
std::string harmless(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    const auto plain = static_cast<std::size_t>(
        std::ranges::find_if(text, [](char c) { return c < ' ' || c > '~'; }) - text.begin());
    result += text.substr(0, plain);
    text.remove_prefix(plain);
    if (text.empty()) break;
    const CodePoint point = first_code_point(text);
    const std::string_view bytes = text.substr(0, point.length);
    if (!point.is_control() || bytes == "\n" || bytes == "\t" || text.starts_with("\r\n")) {
      result += bytes;
    } else {
      result += point.value < 0 ? printable(bytes) : fmt::format("\\u{:04x}", point.value);
    }
    text.remove_prefix(point.length);
  }
  return result;
}

}  // namespace

Console::Console()
    : columns_(io::environment("TERM") == "dumb" ? std::nullopt : io::terminal_columns(stderr)),
      has_colour_(columns_ && io::environment("NO_COLOR").empty()) {}

void Console::attach(commands::Job& job) {
  job.on_note = [this](const std::string& text) { say("note", "36", text); };
  job.on_warning = [this](const std::string& text) { warn(text); };
  job.cancelled = io::interrupted;
  if (columns_ && !job.is_quiet && !hub::is_switched_on("HF_HUB_DISABLE_PROGRESS_BARS")) {
    job.on_progress = std::bind_front(&Console::show, this);
    job.on_step = std::bind_front(&Console::show_steps, this);
  }
}

void Console::print(std::string_view text) {
  clear_progress();
  write(stdout, harmless(text));
  std::fflush(stdout);
  if (std::ferror(stdout) != 0 && output_error_ == 0) output_error_ = errno;
}

void Console::finish(bool has_delivered) {
  print("");  // Checks that the help, which CLI11 prints itself, was written too.
  if (output_error_ == 0) return;
  if (has_delivered) {
    return warn("the work is done, but its report could not be written to standard output");
  }
  if (output_error_ == EPIPE) io::end_as_on_closed_pipe();
  io::fail_system("write", "standard output", output_error_);
}

void Console::say(std::string_view label, std::string_view colour, std::string_view text) {
  clear_progress();
  const std::string start =
      has_colour_ ? fmt::format("\x1b[1;{}m{}:\x1b[0m", colour, label) : fmt::format("{}:", label);
  write(stderr, fmt::format("{} {}\n", start, harmless(text)));
}

void Console::show(const Progress& progress) {
  if (progress.activity != activity_ || progress.done == 0) {
    activity_ = progress.activity;
    activity_start_ = Clock::now();
  }
  const double seconds = std::chrono::duration<double>(Clock::now() - activity_start_).count();
  if (seconds < seconds_before_progress || progress.total == 0) return;

  const double share = static_cast<double>(progress.done) / static_cast<double>(progress.total);
  const auto rate = static_cast<std::uint64_t>(static_cast<double>(progress.done) / seconds);
  const std::string figures =
      fmt::format("{:3.0f}% of {}  {:>10}/s  {:>6} left", 100 * share, size_text(progress.total),
                  size_text(rate), duration_text(std::ceil(seconds / share - seconds)));
  draw(share, figures);
}

void Console::show_steps(std::size_t done, std::size_t total, double seconds) {
  activity_ = "denoising";
  const double share = static_cast<double>(done) / static_cast<double>(total);
  std::string figures = fmt::format("step {} of {}", done, total);
  if (done > 0) {
    figures += fmt::format("  {} each  {} left", duration_text(seconds / static_cast<double>(done)),
                           duration_text(std::ceil(seconds / share - seconds)));
  }
  draw(share, figures);
}

void Console::draw(double share, const std::string& figures) {
  const int columns = columns_.value_or(80) - 1;
  const int width =
      std::clamp(columns - static_cast<int>(activity_.size() + figures.size()) - 4, 0, widest_bar);
  const int filled = std::min(width, static_cast<int>(share * width));
  const std::string line = fmt::format("{} [{:=<{}}{:{}}] {}", printable(activity_), "", filled, "",
                                       width - filled, figures);
  write(stderr, fmt::format("\r{:{}.{}}", line, columns, columns));
  showing_progress_ = true;
}

void Console::clear_progress() {
  if (showing_progress_) write(stderr, fmt::format("\r{:{}}\r", "", columns_.value_or(80) - 1));
  showing_progress_ = false;
}

}  // namespace weightcast::cli
