#include "hub/plain_folder.h"

#include <algorithm>
#include <vector>

#include "core/fail.h"
#include "core/text/pattern.h"
#include "core/text/text.h"
#include "io/disk.h"
#include "io/input.h"
#include "io/output/file_swap.h"
#include "io/output/lock.h"

namespace weightcast::hub {
namespace fs = std::filesystem;
namespace {

constexpr std::string_view record_ending = ".metadata";

bool has_hash(const ByteSource& bytes, Digest digest, const std::string& hash,
              const Context& context) {
  const auto keep_going = [&](std::uint64_t /*bytes*/) { context.throw_if_cancelled(); };
  return digest.add(bytes, keep_going).finish() == hash;
}

}  // namespace

fs::path PlainFolder::target(const std::string& path) const {
  return folder_ / path_from_text(path);
}

fs::path PlainFolder::bookkeeping(const std::string& name) const {
  return folder_ / ".cache" / "huggingface" / path_from_text(name);
}

fs::path PlainFolder::metadata(const std::string& path) const {
  return bookkeeping(fmt::format("download/{}{}", path, record_ending));
}

// The name is a hash of both path and contents, since two paths can have the same contents, and a
// path may be too long to take a suffix.
fs::path PlainFolder::scratch(const RemoteFile& file) const {
  return bookkeeping("download/" + Digest::lfs().add(file.path).add(file.hash).finish());
}

fs::path PlainFolder::held_back(const RemoteFile& file) const {
  return scratch(file) += ".weightcast-ready.incomplete";
}

fs::path PlainFolder::location(const RemoteFile& file) const {
  return io::exists(held_back(file)) ? held_back(file) : target(file.path);
}

PlainFolder::Record PlainFolder::record_of(const std::string& path) const {
  static const Pattern lines(R"(^(\w+)\r?\n(\w+)\r?\n(\d{1,12}(?:\.\d*)?))");
  if (!io::state_of(metadata(path))) return {};
  const std::string text = io::read_text(metadata(path));
  const auto fields = lines.groups_in(text);
  if (!fields) return {};
  return {std::string((*fields)[0]), std::string((*fields)[1]),
          std::stod(std::string((*fields)[2]))};
}

std::vector<std::string> PlainFolder::downloads() const {
  std::vector<std::string> paths;
  if (!io::is_folder(bookkeeping("download"))) return paths;
  for (std::string path : io::list_tree(bookkeeping("download"))) {
    if (!path.ends_with(record_ending)) continue;
    path.resize(path.size() - record_ending.size());
    if (io::state_of(target(path))) paths.push_back(std::move(path));
  }
  return paths;
}

// This hashes the file, since one that the user moved into place keeps its old modification time.
bool PlainFolder::is_as_downloaded(const std::string& path, const Context& context) const {
  const std::string hash = record_of(path).hash;
  if (hash.empty() || !io::state_of(target(path))) return false;
  const SharedBytes bytes = io::open_file(target(path));
  return (hash.size() == 64 && has_hash(*bytes, Digest::lfs(), hash, context)) ||
         has_hash(*bytes, Digest::git_blob(bytes->size(), hash.size()), hash, context);
}

bool PlainFolder::is_current(const RemoteFile& file, const Context& context) const {
  if (is_in_place(file)) return true;
  const std::optional<io::FileState> state = io::state_of(target(file.path));
  if (!state || state->size != file.size) return false;
  // Without a hash, the size is all there is to go by.
  if (file.hash.empty()) return true;
  if (!has_hash(*io::open_file(target(file.path)), file.digest(), file.hash, context)) return false;
  record(file, true);
  return true;
}

void PlainFolder::check_replaceable(const RemoteFile& file, const Context& context) const {
  // Without a hash the download is refused anyway, and with the true cause.
  if (!io::exists(target(file.path)) || file.hash.empty()) return;
  if (!is_current(file, context) && !is_as_downloaded(file.path, context)) {
    fail<IoError>("{} has changes of its own; pass --force-download to replace it",
                  path_label(target(file.path)));
  }
}

bool PlainFolder::holds(const RemoteFile& file) const {
  return io::exists(held_back(file)) || is_in_place(file);
}

bool PlainFolder::is_in_place(const RemoteFile& file) const {
  constexpr double rounding = 0.001;
  const std::optional<io::FileState> state = io::state_of(target(file.path));
  if (file.hash.empty() || !state || state->size != file.size) return false;
  const Record last = record_of(file.path);
  return last.hash == file.hash && state->modified <= last.time + rounding;
}

Store::Slot PlainFolder::slot_for(const RemoteFile& file) const {
  if (!io::exists(bookkeeping(".gitignore"))) io::write_text(bookkeeping(".gitignore"), "*");
  return {bookkeeping("download/" + file.path + ".lock"), scratch(file), held_back(file)};
}

void PlainFolder::record(const RemoteFile& file, bool is_new) const {
  if (io::exists(held_back(file))) return;
  if (!is_new && io::exists(metadata(file.path)) &&
      io::read_text(metadata(file.path)).starts_with(commit_)) {
    return;
  }
  const double modified = io::state_of(target(file.path)).value_or(io::FileState()).modified;
  io::write_text(metadata(file.path),
                 fmt::format("{}\n{}\n{:.6f}\n", commit_, file.hash, modified));
}

void PlainFolder::release(std::span<const RemoteFile> files,
                          std::span<const std::string> stale) const {
  const auto is_held = [&](const RemoteFile& file) { return io::exists(held_back(file)); };
  if (std::ranges::none_of(files, is_held) && stale.empty()) return;
  const io::FolderLock lock(folder_);
  io::finish_replacements(folder_);
  std::vector<RemoteFile> held;
  std::ranges::copy_if(files, std::back_inserter(held), is_held);
  io::FileSwap replacement(folder_);
  for (const RemoteFile& file : held) {
    io::move_file(held_back(file), replacement.add(path_from_text(file.path)), false);
  }
  for (const std::string& path : stale) replacement.remove(path_from_text(path));
  const auto replaces = [&](const RemoteFile& file) { return io::exists(target(file.path)); };
  const bool only_adds = stale.empty() && std::ranges::none_of(held, replaces);
  only_adds ? replacement.commit() : replacement.commit_unseen();
  for (const std::string& path : stale) io::remove_file(metadata(path));
  for (const RemoteFile& file : held) record(file, true);
}

}  // namespace weightcast::hub
