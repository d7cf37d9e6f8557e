#pragma once

// Complete reads and writes through a `Descriptor`, and errors that name the file.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>
#include <system_error>

#include "io/os/os.h"

namespace weightcast::io {

/// These do all of their work, or throw an error that names `path`.
void read_all(const Descriptor& file, std::uint64_t offset, std::span<std::byte> out,
              const std::filesystem::path& path);
void write_all(const Descriptor& file, std::uint64_t offset, std::span<const std::byte> bytes,
               const std::filesystem::path& path);
void reserve_all(const Descriptor& file, std::uint64_t size, const std::filesystem::path& path);

/// Throws `IoError`: "cannot <action> <path>: <the system's reason>".
[[noreturn]] void fail_system(std::string_view action, const std::filesystem::path& path,
                              std::error_code error);

/// For the number that a failed stream of the C library leaves.
[[noreturn]] inline void fail_system(std::string_view action, const std::filesystem::path& path,
                                     int error) {
  fail_system(action, path, std::error_code(error, std::generic_category()));
}

/// Calls `fail_system` if there is an error.
inline void fail_on(std::error_code error, std::string_view action,
                    const std::filesystem::path& path) {
  if (error) fail_system(action, path, error);
}

}  // namespace weightcast::io
