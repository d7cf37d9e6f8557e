#pragma once

// Opening, reading and listing local files and folders.

#include <filesystem>
#include <string>
#include <vector>

#include "core/byte_source.h"

namespace weightcast::io {

/// Opens a regular file for positional reads. One that shrinks or is rewritten while it is read
/// gives an error, where a mapping would crash or give wrong values.
SharedBytes open_file(const std::filesystem::path& path);

/// A file that is opened only while it is read, for the many that may never be.
SharedBytes lazy_file(const std::filesystem::path& path);

/// A text file of up to `limits::text_bytes`, as UTF-8 without a byte-order mark.
std::string read_text(const std::filesystem::path& path);
std::string read_text(const ByteSource& file, const std::filesystem::path& path);

bool is_folder(const std::filesystem::path& path);

/// True for a link whose target is missing, too.
bool exists(const std::filesystem::path& path);

/// Whether two paths lead to one file or folder. False if either is missing.
bool is_same_file(const std::filesystem::path& a, const std::filesystem::path& b);

/// The names in a folder, sorted.
std::vector<std::string> list_folder(const std::filesystem::path& folder);

/// The path, and each place that its links lead through. In the Hub's cache only the middle one has
/// the model's other files beside it.
std::vector<std::filesystem::path> places_linked_from(const std::filesystem::path& path);

}  // namespace weightcast::io
