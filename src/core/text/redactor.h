#pragma once

// Taking credentials and local paths out of metadata and text.

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "weightcast/metadata.h"
#include "weightcast/notes.h"

namespace weightcast {

inline constexpr std::string_view redaction = "REDACTED";

/// A value that is a credential or a path is removed with its key, also inside JSON. One that
/// stands within other text becomes REDACTED, and a path into the Hub's cache becomes the
/// repository's id.
class Redactor {
 public:
  /// Where something was found: keys and file names, never the private values.
  using Places = std::set<std::string>;

  struct Findings {
    Places credentials;
    Places local_paths;
    /// Paths that loaders follow, and ComfyUI's workflows, are reported but not removed.
    Places followed_paths;
    Places workflows;
  };

  void clean(Metadata& metadata);

  /// The cleaned value, or nothing if the whole entry should be removed.
  std::optional<std::string> clean(std::string_view key, std::string_view value);

  /// Cleans the text of a config or any other file. Source code keeps its paths, which it may need.
  std::string clean_file(std::string_view path, std::string_view text);

  const Findings& findings() const { return findings_; }

  /// Says what was left out and what was kept.
  void report(Notes& notes) const;

 private:
  void clean_once(Metadata& metadata);
  std::optional<std::string> clean_value(std::string_view key, std::string_view value,
                                         const std::string& place, int depth);
  std::string clean_text(std::string_view key, std::string_view text, const std::string& place,
                         int depth);
  std::string clean_name(const std::string& name, const std::string& place);

  Findings findings_;
  /// The credentials found so far, so that they are also recognised under a harmless key.
  std::set<std::string, std::less<>> secrets_;
  /// The substitute, such as "folder_1", for each path that was the name of a field.
  std::map<std::string, std::string> names_of_paths_;
};

/// Whether a file that starts with these bytes is text, in any encoding.
bool starts_as_text(std::string_view head);

/// A text file's bytes in the form that `Redactor` reads: UTF-8 without zeros.
std::string searchable_text(std::string bytes);

/// The first few places, as messages show them.
std::string quote_places(const Redactor::Places& places);

}  // namespace weightcast
