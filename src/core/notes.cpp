#include "weightcast/notes.h"

#include <algorithm>
#include <iterator>

namespace weightcast {

void Notes::add(std::string note, Kind kind) {
  if (std::ranges::count(*this, note) > 0) return;
  kinds_[note] = kind;
  push_back(std::move(note));
}

void Notes::add_all(const Notes& others, std::string_view place) {
  const std::string prefix = place.empty() ? "" : std::string(place) + ": ";
  for (const std::string& note : others) add(prefix + note, others.kind_of(note));
}

std::vector<std::string> Notes::of_kind(Kind kind) const {
  std::vector<std::string> found;
  std::ranges::copy_if(*this, std::back_inserter(found),
                       [&](const std::string& note) { return kind_of(note) == kind; });
  return found;
}

void Notes::remove(Kind kind) {
  std::erase_if(*this, [&](const std::string& note) { return kind_of(note) == kind; });
}

Notes::Kind Notes::kind_of(const std::string& note) const {
  const auto found = kinds_.find(note);
  return found == kinds_.end() ? Kind::choice : found->second;
}

}  // namespace weightcast
