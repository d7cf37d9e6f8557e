#pragma once

// Regular expressions and globs, on top of RE2.

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace re2 {
class RE2;
}  // namespace re2

namespace weightcast {

/// A regular expression over bytes, in RE2's syntax, so matching takes linear time on any name.
class Pattern {
 public:
  /// Throws `UsageError` if the expression is malformed.
  explicit Pattern(std::string_view expression);

  /// Matches whole names: * is any run of characters, ? any one, and [...] one of a set.
  static Pattern glob(std::string_view glob);
  /// Matches nothing if the list is empty.
  static Pattern any_glob(const std::vector<std::string>& globs);

  bool found_in(std::string_view text) const;

  /// The groups of the first match, as views into `text`.
  std::optional<std::vector<std::string_view>> groups_in(std::string_view text) const;

 private:
  std::shared_ptr<const re2::RE2> compiled_;
};

/// A list of globs that remembers which of them have matched, so that a typo can be reported.
class Globs {
 public:
  explicit Globs(const std::vector<std::string>& globs);

  bool match(std::string_view name);
  std::vector<std::string> unused() const;

 private:
  struct Entry {
    std::string text;
    Pattern pattern;
    bool used = false;
  };
  std::vector<Entry> entries_;
};

}  // namespace weightcast
