#pragma once

// How credentials, local paths and private files are recognised.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace weightcast::private_data {

/// Whether a key holds a vocabulary, a template or labels, where any text is the model's own.
bool is_table(std::string_view key);

/// Whether a key holds trigger words, tags, a title or a description, which can say anything.
bool is_free_text(std::string_view key);

/// Whether the whole of a value is a credential, or a local path, by its key and its shape.
bool is_credential(std::string_view key, std::string_view value);
bool is_local_path(std::string_view key, std::string_view value);

/// Whether a loader opens the path that stands at a place such as "config.json: mm_vision_tower".
bool is_followed_by_loaders(std::string_view place);

/// Whether a value is one of the graphs that ComfyUI embeds, with all that was typed into them.
bool is_workflow(std::string_view key, std::string_view value);

/// Whether a pickle, or any other binary data, holds a credential.
bool has_credential_in_binary(std::string_view bytes);

/// Finds the credentials that have a known issuer's form, such as "hf_..." or "ghp_...".
std::vector<std::string_view> marked_credentials_in(std::string_view text);

/// Prose and code are full of examples, so in them a credential must have a mark or look random,
/// and a path must lie in a person's home.
std::vector<std::string_view> credentials_in(std::string_view text);
std::vector<std::string_view> home_paths_in(std::string_view text);

/// The values in YAML, TOML or INI for which `is_credential`, or `is_local_path`, holds.
std::vector<std::string_view> credentials_in_settings(std::string_view text);
std::vector<std::string_view> local_paths_in_settings(std::string_view text);

/// "owner/name" for a path into the Hub's cache, and empty for any other.
std::string cached_repository(std::string_view path);

enum class FileKind : std::uint8_t { secrets, run_log, training_state, hidden };

struct PrivateFile {
  FileKind kind;
  /// Where the name starts that a user must spell out to ask for the file. Asking for a folder of
  /// training state asks for all in it but secrets and hidden files.
  std::size_t offset;
};

/// Classifies a path within a model's folder; nothing if it is not private. If several of its parts
/// are private, the last gives the kind.
std::optional<PrivateFile> private_file(std::string_view path);

/// Whether a file is a tokenizer's vocabulary, whose entries can look like anything.
bool is_vocabulary_file(std::string_view path);

/// Whether a file's name shows that it is no text, as that of a picture or an archive does.
bool is_binary_file(std::string_view path);

}  // namespace weightcast::private_data
