#pragma once

// Whole files to and from the Hugging Face Hub. An address is hf://owner/name[@revision][/path],
// the URL that a browser shows, or owner/name[@revision]. `open` takes the same ones.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "weightcast/card.h"
#include "weightcast/context.h"
#include "weightcast/error.h"
#include "weightcast/hub_options.h"
#include "weightcast/notes.h"

namespace weightcast {

/// The Hub refused, could not be reached, or sent something other than it promised.
struct HubError : IoError {
  using IoError::IoError;
};

struct HubFile {
  std::string path;  ///< In the repository.
  std::uint64_t bytes = 0;
  /// False if it was there already.
  bool transferred = false;
};

struct PullOptions {
  /// A plain folder to fill, in place of the cache.
  std::filesystem::path to{};
  /// Globs on paths in the repository; * crosses folders.
  std::vector<std::string> include{};
  std::vector<std::string> exclude{};
  /// Only what `open` would read: one variant in one format, with its config and side files.
  /// Naming a component or a variant implies it.
  bool model_only = false;
  std::string component{};
  std::string variant{};
  HubOptions hub{};
};

struct Pulled {
  std::string repository;
  std::string commit;
  /// Where the file or folder that the address names is now.
  std::filesystem::path path;
  std::vector<HubFile> files;
  Notes notes;
};

/// Downloads in parallel and checks each file against its hash. A download that is cut off goes on
/// from there the next time.
Pulled pull(std::string_view address, const PullOptions& options = {}, const Context& context = {});

struct PushOptions {
  std::string message{};
  /// Create the repository as private, and refuse to upload to one that is public.
  bool is_private = false;
  /// Globs on paths in the folder. Hidden files, training state and files that usually hold secrets
  /// go only if an `include` spells out the start of their names.
  std::vector<std::string> include{};
  std::vector<std::string> exclude{};
  /// How to make the model card. With nullopt, an existing README.md is uploaded unchanged.
  std::optional<CardOptions> card = CardOptions{};
  /// Change nothing, and report what would go.
  bool dry_run = false;
  HubOptions hub{};
  /// "delete" or "keep": what becomes of the repository's other formats, variants and adapters,
  /// which loaders could take in place of the new weights. With neither, they stop the push.
  std::string rivals{};
  /// Globs on the files in which what looks like a credential may be published.
  std::vector<std::string> not_secret{};
};

struct Pushed {
  std::string repository;
  std::string url;
  /// Empty if there was nothing to commit, and for a dry run.
  std::string commit;
  std::vector<HubFile> files;
  std::vector<std::string> left_out;
  Notes notes;
  /// The old weights that the commit deletes.
  std::vector<std::string> deleted{};
};

/// Uploads a file or a folder in one commit, and creates the repository or branch if need be. A
/// bare name is one in the token's account. Nothing under `path` is changed. A credential in any
/// file throws `UsageError` before anything is sent.
Pushed push(const std::filesystem::path& path, std::string_view address,
            const PushOptions& options = {}, const Context& context = {});

/// The documents that `pull --json` and `push --json` print.
std::string to_json(const Pulled& pulled);
std::string to_json(const Pushed& pushed);

}  // namespace weightcast
