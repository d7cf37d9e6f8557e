#pragma once

// POSIX file descriptors, with complete reads and writes and errors that name the file.

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>
#include <utility>

namespace weightcast::io {

/// Owns a POSIX file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  int get() const { return number_; }
  bool is_open() const { return number_ >= 0; }

  /// Whether half of the process's allowed descriptors were in use when this one was opened.
  bool is_scarce() const;

  /// These do all of their work, or throw an error that names `path`.
  void read(std::uint64_t offset, std::span<std::byte> out,
            const std::filesystem::path& path) const;
  void write(std::uint64_t offset, std::span<const std::byte> bytes,
             const std::filesystem::path& path) const;
  void reserve(std::uint64_t size, const std::filesystem::path& path) const;
  void sync(const std::filesystem::path& path) const;
  /// A network file system may report a failed write only on closing.
  void close(const std::filesystem::path& path);

  /// Starts writing a range to disk without waiting, so that the final sync is short. A length of 0
  /// reaches to the end.
  void start_writeback(std::uint64_t offset = 0, std::uint64_t length = 0) const;

 private:
  int number_;
};

/// How many files the process may have open.
std::uint64_t descriptor_limit();

/// Throws `IoError`: "cannot <action> <path>: <the system's reason>".
[[noreturn]] void fail_system(std::string_view action, const std::filesystem::path& path,
                              int error = errno);

/// Repeats a system call that a signal interrupted.
template <typename Call>
auto uninterrupted(const Call& call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

}  // namespace weightcast::io
