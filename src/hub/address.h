#pragma once

// Parsing addresses on the Hub (hf:// URIs, browser URLs, owner/name), and checking their parts.

#include <optional>
#include <string>
#include <string_view>

namespace weightcast::hub {

/// A place on the Hub.
struct Address {
  std::string kind = "model";  ///< Or "dataset" or "space".
  std::string owner{};         ///< Empty only in a bare name.
  std::string name{};
  std::string revision{};  ///< Empty for the default branch.
  std::string path{};      ///< Empty for the whole repository.

  std::string id() const { return owner + "/" + name; }

  /// The id as URLs have it, such as "datasets/owner/name".
  std::string page() const;

  /// "hf://owner/name@revision", without the path.
  std::string root() const;

  /// Whether `file`, a path in the repository, lies under the folder that the address names.
  bool contains(std::string_view file) const {
    return path.empty() || file.starts_with(path + "/");
  }
};

/// Whether the text starts with hf://, http:// or https://.
bool has_scheme(std::string_view text);

/// "owner/name[@revision]", or nothing if the text is not that.
std::optional<Address> parse_short_address(std::string_view text);

/// Any form of address, a bare name too. `revision` applies if it names none. Throws `UsageError`.
Address parse_address(std::string_view text, const std::string& revision = "");

/// Whether this can be an owner or the name of a repository.
bool is_name(std::string_view text);

/// Whether this has the form of a commit's or a file's hash.
bool is_hash(std::string_view text);

/// Whether a path from a stranger stays inside the folder that it is joined to, on every system.
bool stays_inside(std::string_view path);

/// Percent-encodes all but the unreserved characters and those in `kept`.
std::string url_encoded(std::string_view text, std::string_view kept = "");

}  // namespace weightcast::hub
