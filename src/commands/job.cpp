#include "commands/job.h"

#include <algorithm>

#include "weightcast/error.h"

namespace weightcast::commands {

void Job::note(const std::string& text) const {
  if (on_note) on_note(text);
}

void Job::tell(const Notes& notes, std::string_view place) const {
  Notes placed;
  placed.add_all(notes, place);
  const std::vector<std::string> guesses = placed.of_kind(Notes::Kind::guess);
  for (const std::string& text : placed) {
    !is_typed&& std::ranges::count(guesses, text) > 0 ? warn(text) : note(text);
  }
}

void Job::refuse(std::string message) const {
  if (!is_typed) {
    for (std::size_t at = 0; (at = message.find("--")) != std::string::npos;) message.erase(at, 2);
    std::ranges::replace(message, '-', '_');
  }
  throw UsageError(std::move(message));
}

}  // namespace weightcast::commands
