#pragma once

// Keeps the links and paths in a downloaded model from leading to the user's private files.

#include <filesystem>
#include <string_view>

#include "io/files.h"

namespace weightcast::io {

/// Whether a relative path from a file stays in its folder by its text, on any system.
bool stays_in_folder(std::string_view name);

/// The files of a model's folder, less those that links put elsewhere. Who owns a link says
/// nothing, since users unpack what they download. So a link is judged by where it leads, which may
/// be:
///
/// - within the folder, its pipeline or the blobs of the Hub's cache; - to a file of the same name
/// that `is_part_of_a_model`; - to a file that shares its folder and stem with the one that
/// `model_file` leads to; - into the folder that `model_file` leads to, if the model's folder
/// mirrors most of its entries.
class ConfinedFiles final : public FilesView {
 public:
  ConfinedFiles(const Files& files, const std::filesystem::path& folder,
                const std::filesystem::path& model_file);

  SharedBytes open(const std::filesystem::path& path) const override;
  /// A forbidden file opens, and throws only when it is read.
  SharedBytes open_lazily(const std::filesystem::path& path) const override;

 private:
  /// Empty if the file may be read.
  std::string objection_to(const std::filesystem::path& path) const;

  std::filesystem::path folder_;
  std::vector<std::filesystem::path> allowed_;
  /// Where `model_file` leads, less its extension; empty if it is no link out of the folder.
  std::filesystem::path linked_stem_;
  /// Empty unless the folder is a tree of links to another, as `cp -rs` makes.
  std::filesystem::path mirrored_;
};

}  // namespace weightcast::io
