#pragma once

// All that weightcast asks of the operating system beyond standard C++. A port to another system
// implements this header, as the posix_*.cpp files beside it do.

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

namespace weightcast::io {

// What a file is.

/// Who owns a file, and who may use it.
struct Ownership {
  std::uint32_t user = 0;
  std::uint32_t group = 0;
  std::filesystem::perms permissions{};
};

/// In seconds and nanoseconds.
using FileTime = std::pair<std::int64_t, std::int64_t>;

struct FileStatus {
  /// Why the rest is not known.
  std::error_code error;
  bool is_regular = false;
  bool is_folder = false;
  std::uint64_t size = 0;
  FileTime modified;
  /// Tells the file from the others on its disk, under any of its names.
  std::uint64_t identity = 0;
  std::uint64_t hard_links = 0;
  Ownership ownership;
};

/// The status of what a path leads to, following links.
FileStatus target_status(const std::filesystem::path& path);
/// The status of the entry itself, even if it is a link.
FileStatus entry_status(const std::filesystem::path& path);

std::uint32_t current_user();
bool is_denied_listing(const std::filesystem::path& folder);
/// Why this user may not make files in a folder; no error if that is allowed.
std::error_code check_writable(const std::filesystem::path& folder);

// Open files.

/// Only `read` follows a link at the end of the path.
enum class OpenTo : std::uint8_t {
  /// Never waits, as a pipe would for its writer.
  read,
  /// Like `read`, for a file that is only to be locked.
  probe,
  write,
  /// Reads and writes a file that must not exist yet.
  create,
  /// Reads and writes a file, which is created if it is missing.
  update,
  /// Like `update`, but never waits.
  lock
};

enum class Locking : std::uint8_t { taken, busy, unsupported };

/// Owns an open file. Many threads may read and write through it at once.
class Descriptor {
 public:
  Descriptor() = default;
  /// On failure the descriptor is closed, and `error` says why.
  Descriptor(const std::filesystem::path& path, OpenTo purpose);
  Descriptor(Descriptor&& other) noexcept
      : number_(std::exchange(other.number_, -1)), error_(other.error_) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    std::swap(error_, other.error_);
    return *this;
  }
  ~Descriptor();

  /// A new file on the disk of `folder`, which vanishes unless it is given a name. Closed if the
  /// system or the file system cannot make one.
  static Descriptor nameless_in(const std::filesystem::path& folder);
  std::error_code give_name(const std::filesystem::path& path) const;

  Descriptor duplicate() const;

  bool is_open() const { return number_ >= 0; }
  std::error_code error() const { return error_; }
  FileStatus status() const;

  /// Whether half of the process's allowed descriptors were in use when this one was opened.
  bool is_scarce() const;

  /// These return how many bytes they moved, which is 0 for a read at the end of the file.
  std::size_t read_some(std::uint64_t offset, std::span<std::byte> out,
                        std::error_code& error) const;
  std::size_t write_some(std::uint64_t offset, std::span<const std::byte> bytes,
                         std::error_code& error) const;

  /// Extends the file with zeros, and sets their space aside where the file system can.
  std::error_code reserve(std::uint64_t size) const;
  /// Starts writing a range to disk without waiting, so that the final sync is short. A length of 0
  /// reaches to the end.
  void start_writeback(std::uint64_t offset = 0, std::uint64_t length = 0) const;
  /// Waits for the disk, where the file system can.
  std::error_code sync() const;
  /// A network file system may report a failed write only on closing.
  std::error_code close();

  /// These never wait, and the lock lasts until the file is closed. A shared lock needs no right to
  /// write.
  Locking lock_exclusively() const;
  Locking lock_shared() const;

  /// Takes the group and the permissions. If the group cannot be taken, the file's own group gets
  /// only what everyone has, since replacing a private file must not open it to others.
  void take_permissions(const Ownership& ownership) const;
  /// Gives the file to that user, if this one may.
  void take_user(const Ownership& ownership) const;

  /// Maps the file so that writing to the pages does not change it. Null if the system refuses.
  std::shared_ptr<std::byte> map_privately(std::size_t size) const;

 private:
  /// Takes what a system call has just returned.
  explicit Descriptor(int number);

  int number_ = -1;
  std::error_code error_;
};

/// Whether an error means that the disk, or this user's share of it, is used up.
bool means_full_disk(std::error_code error);

// Names in folders. Each change is made in one step.

std::error_code rename_over(const std::filesystem::path& from, const std::filesystem::path& to);
/// False if `to` exists, or if the system cannot rule that out in the same step.
bool rename_if_free(const std::filesystem::path& from, const std::filesystem::path& to);
/// False if the two stay where they were, as on a system that cannot exchange folders.
bool exchange_folders(const std::filesystem::path& a, const std::filesystem::path& b);
/// A symbolic link at `from` is linked itself, and not followed.
std::error_code hard_link(const std::filesystem::path& from, const std::filesystem::path& to);
std::error_code unlink_file(const std::filesystem::path& path);

/// Makes a folder that only this user can enter.
std::error_code make_private_folder(const std::filesystem::path& folder);
/// Gives a folder the permissions of a private one again, if this user may.
void restore_private_folder(const std::filesystem::path& folder);
std::error_code set_ownership(const std::filesystem::path& path, const Ownership& ownership);
void discard_empty_folder(const std::filesystem::path& folder);

/// Makes renames durable, where the file system can.
void sync_folder(const std::filesystem::path& folder);

// Libraries and other programs.

/// A library that is loaded at run time, and stays loaded.
class SharedLibrary {
 public:
  /// By the parts of its file name, such as "curl" and 4. Throws `IoError`.
  SharedLibrary(const std::string& name, int version);

  /// By its path, or by a file name for the loader to look up. The `IoError` holds only the
  /// loader's reason.
  explicit SharedLibrary(const std::filesystem::path& file);

  const std::string& file() const { return file_; }

  template <typename Function>
  Function* function(const char* name) const {
    return reinterpret_cast<Function*>(symbol(name));
  }

 private:
  void* symbol(const char* name) const;

  std::string file_;
  void* handle_;
};

/// The file names under which the loader may know a library such as "onnxruntime".
std::vector<std::string> loader_names(std::string_view name);
/// A regular expression for the names of a library's files, with or without a version.
std::string library_file_pattern(std::string_view name);

/// Starts the user's Python, and returns its `sys.path` as lines; empty if there is no Python.
std::string python_search_path();

// The process's surroundings and limits.

/// Empty if the variable is not set.
std::string environment(const std::string& name);
/// Does nothing if the variable is set, even to nothing.
void set_environment_default(const std::string& name, const std::string& value);

std::filesystem::path home_folder();
std::filesystem::path temporary_folder();

unsigned usable_cores();
/// How many more bytes of address space the process's limits allow.
std::uint64_t address_space_left();
/// How many files the process may have open.
std::uint64_t descriptor_limit();

/// The width of the terminal behind a stream, or nothing if it is not one.
std::optional<int> terminal_columns(std::FILE* stream);

// What follows changes the whole process, so it is for programs and never called by the library.

/// Turns the first Ctrl-C or request to end into a flag; a second ends the process. A file-size
/// limit becomes a write error.
void catch_interrupts();
bool interrupted();

/// Makes writing to a closed pipe or a closed standard stream a harmless error.
void survive_closed_streams();

/// Ends the process without a word, as `head` and the shell expect.
void end_as_on_closed_pipe();

/// Shards are read and written faster if they stay open, and the usual soft limit is 256 or 1,024.
void allow_many_open_files();

}  // namespace weightcast::io
