#pragma once

// The steps of an upload to the Hub, in the order in which they are taken.

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "hub/repository.h"

namespace weightcast::hub {

struct Upload {
  std::string path;  ///< In the repository.
  SharedBytes bytes;

  /// What `compare` finds out.
  bool is_ignored = false;
  bool is_lfs = false;
  bool is_there = false;
  std::string hash{};

  bool must_go() const { return !is_ignored && !is_there; }
};

/// The name of the token's account.
std::string account_name(Repository& repository, const Context& context);

/// What the Hub says at an API's URL, or nothing if it knows of no such repository or revision.
std::optional<Json> look_up(Repository& repository, const std::string& url, const Context& context);

/// A text file at the revision, or at the default branch if that is yet to be made.
std::optional<std::string> read_text(Repository& repository, const std::string& path,
                                     const Context& context);

/// Has the Hub validate a card's front matter, so that a bad one fails before the weights are sent.
void check_card(Repository& repository, const std::string& text, const Context& context);

/// Creates the repository and the branch where they are absent.
void create(Repository& repository, bool is_private, const Context& context);

/// Asks how each file is to go, hashes it, and sees whether the revision has it already.
void compare(Repository& repository, std::span<Upload> uploads, const Context& context);

/// Sends LFS the contents that it lacks.
void send_contents(Repository& repository, std::span<const Upload> uploads, const Context& context);

/// Makes one commit of the files that must go and the deletions, even if a reply is lost, and
/// returns it.
std::string commit(Repository& repository, std::vector<Upload> uploads,
                   std::vector<std::string> deletions, const std::string& message,
                   const Context& context);

}  // namespace weightcast::hub
