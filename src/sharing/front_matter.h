#pragma once

// Reads and edits the YAML front matter of a model card.

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace weightcast {

/// The YAML at the top of a README, edited as text so that comments, order and the keys that are
/// not set stay as their author wrote them.
class FrontMatter {
 public:
  /// Takes the front matter, if there is any, off the start of `readme`. Throws `FormatError`.
  explicit FrontMatter(std::string_view& readme);

  /// The key's string, or the strings in its list.
  std::vector<std::string> list(const std::string& key) const;

  /// The first string of `list`; empty if there is none.
  std::string value(const std::string& key) const;

  void set(const std::string& key, const std::string& text);
  void set_list(const std::string& key, const std::vector<std::string>& texts);
  void erase(const std::string& key);

  /// The front matter, between its two lines of dashes.
  std::string text() const;

 private:
  struct Entry {
    std::size_t start = 0;
    std::size_t end = 0;
    std::vector<std::string> values{};
  };

  void parse();
  void replace(const std::string& key, const std::string& lines);

  std::string yaml_;
  std::string_view newline_ = "\n";
  std::map<std::string, Entry> entries_;
};

}  // namespace weightcast
