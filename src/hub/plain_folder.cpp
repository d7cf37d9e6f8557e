#include "hub/plain_folder.h"

#include <algorithm>
#include <vector>

#include "core/fail.h"
#include "core/pattern.h"
#include "core/text.h"
#include "io/disk.h"
#include "io/input.h"
#include "io/lock.h"
#include "io/replacement.h"

namespace weightcast::hub {
namespace fs = std::filesystem;

fs::path PlainFolder::target(const RemoteFile& file) const {
  return folder_ / path_from_text(file.path);
}

fs::path PlainFolder::bookkeeping(const std::string& name) const {
  return folder_ / ".cache" / "huggingface" / path_from_text(name);
}

fs::path PlainFolder::metadata(const RemoteFile& file) const {
  return bookkeeping("download/" + file.path + ".metadata");
}

// Two paths can have the same contents, and a path may be too long to add to.
fs::path PlainFolder::scratch(const RemoteFile& file) const {
  return bookkeeping("download/" + Digest::lfs().add(file.path).add(file.hash).finish());
}

fs::path PlainFolder::held_back(const RemoteFile& file) const {
  return scratch(file) += ".weightcast-ready.incomplete";
}

fs::path PlainFolder::location(const RemoteFile& file) const {
  return io::exists(held_back(file)) ? held_back(file) : target(file);
}

PlainFolder::Record PlainFolder::record_of(const RemoteFile& file) const {
  static const Pattern lines(R"(^\w+\r?\n(\w+)\r?\n(\d{1,12}(?:\.\d*)?))");
  if (!io::state_of(metadata(file))) return {};
  const std::string text = io::read_text(metadata(file));
  const auto fields = lines.groups_in(text);
  if (!fields) return {};
  return {std::string(fields->front()), std::stod(std::string(fields->back()))};
}

// Times are not trusted here, since moving a file into place keeps its own.
void PlainFolder::check_replaceable(const RemoteFile& file, const Context& context) const {
  // Without a hash the download is refused anyway, and with the true cause.
  if (!io::exists(target(file)) || file.hash.empty() || is_in_place(file)) return;
  const SharedBytes bytes = io::open_file(target(file));
  const auto has_hash = [&](Digest digest, const std::string& hash) {
    const auto keep_going = [&](std::uint64_t /*bytes*/) { context.throw_if_cancelled(); };
    return digest.add(*bytes, keep_going).finish() == hash;
  };
  if (bytes->size() == file.size && has_hash(file.digest(), file.hash)) {
    record(file, true);
    return;
  }
  const std::string earlier = record_of(file).hash;
  if (earlier.empty() || !((earlier.size() == 64 && has_hash(Digest::lfs(), earlier)) ||
                           has_hash(Digest::git_blob(bytes->size(), earlier.size()), earlier))) {
    fail<IoError>("{} has changes of its own; pass --force-download to replace it",
                  path_label(target(file)));
  }
}

bool PlainFolder::holds(const RemoteFile& file) const {
  return io::exists(held_back(file)) || is_in_place(file);
}

bool PlainFolder::is_in_place(const RemoteFile& file) const {
  constexpr double rounding = 0.001;
  const std::optional<io::FileState> state = io::state_of(target(file));
  if (file.hash.empty() || !state || state->size != file.size) return false;
  const Record last = record_of(file);
  return last.hash == file.hash && state->modified <= last.time + rounding;
}

Store::Slot PlainFolder::slot_for(const RemoteFile& file) const {
  if (!io::exists(bookkeeping(".gitignore"))) io::write_text(bookkeeping(".gitignore"), "*");
  return {bookkeeping("download/" + file.path + ".lock"), scratch(file),
          is_update_ ? held_back(file) : target(file)};
}

void PlainFolder::record(const RemoteFile& file, bool is_new) const {
  if (io::exists(held_back(file))) return;
  if (!is_new && io::exists(metadata(file)) && io::read_text(metadata(file)).starts_with(commit_)) {
    return;
  }
  const double modified = io::state_of(target(file)).value_or(io::FileState()).modified;
  io::write_text(metadata(file), fmt::format("{}\n{}\n{:.6f}\n", commit_, file.hash, modified));
}

void PlainFolder::expect(std::span<const RemoteFile> files) {
  is_update_ |= std::ranges::any_of(files, [&](const RemoteFile& file) {
    return io::exists(target(file)) && !is_in_place(file);
  });
}

void PlainFolder::release(std::span<const RemoteFile> files) const {
  const auto is_held = [&](const RemoteFile& file) { return io::exists(held_back(file)); };
  if (std::ranges::none_of(files, is_held)) return;
  const io::FolderLock lock(folder_);
  io::finish_replacements(folder_);
  std::vector<RemoteFile> held;
  std::ranges::copy_if(files, std::back_inserter(held), is_held);
  io::Replacement replacement(folder_);
  for (const RemoteFile& file : held) {
    io::move_file(held_back(file), replacement.add(path_from_text(file.path)), false);
  }
  replacement.commit_unseen();
  for (const RemoteFile& file : held) record(file, true);
}

}  // namespace weightcast::hub
