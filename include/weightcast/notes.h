#pragma once

// `Notes`: what a job tells its user, beside its result.

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace weightcast {

/// A list of sentences. Each has a kind, so that no program needs to read the words.
class Notes : public std::vector<std::string> {
 public:
  enum class Kind : std::uint8_t {
    choice,      ///< What was picked, changed or left out.
    guess,       ///< A fact that the files did not show, and that an option can state.
    assumption,  ///< Settings of a config that the weights do not show, and that got usual values.
    listing,     ///< How a graph's weights are shown, which matters only once they leave it.
  };

  using vector::vector;

  /// Does nothing if the same note is there already.
  void add(std::string note, Kind kind = Kind::choice);

  /// Adds each of the others, after "place: " if a place is given.
  void add_all(const Notes& others, std::string_view place = {});

  std::vector<std::string> of_kind(Kind kind) const;
  void remove(Kind kind);

 private:
  Kind kind_of(const std::string& note) const;

  std::map<std::string, Kind> kinds_;
};

}  // namespace weightcast
