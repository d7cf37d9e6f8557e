#pragma once

// Small string helpers, most of which format names, numbers and paths for messages.

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace weightcast {

/// ASCII letters only, whatever the locale.
std::string lowercase(std::string_view text);

bool is_utf8(std::string_view text);

/// Escapes control characters and stray bytes, so that text from a file cannot drive a terminal.
std::string printable(std::string_view text);

/// Printable, cut to a readable length, and in quotes: how messages show a name from a file.
std::string quote(std::string_view text);

/// "tensor 'name'": the place that an error names.
std::string tensor_label(std::string_view name);

/// A path as messages show it.
std::string path_label(const std::filesystem::path& path);

/// The first few names in quotes, then how many more there are.
std::string quote_some(std::span<const std::string> names);

/// "1 tensor", "1,024 tensors".
std::string counted(std::uint64_t count, std::string_view noun);

/// "1,234,567".
std::string with_commas(std::uint64_t number);

/// "1.5 GiB".
std::string size_text(std::uint64_t bytes);

/// "[3, 4]".
std::string shape_text(std::span<const std::uint64_t> shape);

/// Paths to and from UTF-8, on every platform.
std::string path_text(const std::filesystem::path& path);
std::filesystem::path path_from_text(std::string_view text);

}  // namespace weightcast
