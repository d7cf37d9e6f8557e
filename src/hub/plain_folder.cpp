#include "hub/plain_folder.h"

#include "core/fail.h"
#include "core/pattern.h"
#include "core/text.h"
#include "io/disk.h"
#include "io/input.h"

namespace weightcast::hub {
namespace fs = std::filesystem;

fs::path PlainFolder::target(const RemoteFile& file) const {
  return folder_ / path_from_text(file.path);
}

fs::path PlainFolder::bookkeeping(const std::string& name) const {
  return folder_ / ".cache" / "huggingface" / path_from_text(name);
}

std::string PlainFolder::recorded_hash(const RemoteFile& file) const {
  static const Pattern lines(R"(^\w+\r?\n(\w+)\r?\n(\d{1,12}(?:\.\d*)?))");
  const fs::path metadata = bookkeeping("download/" + file.path + ".metadata");
  const std::optional<io::FileState> state = io::state_of(target(file));
  if (!state || !io::state_of(metadata)) return "";
  const std::string text = io::read_text(metadata);
  const auto fields = lines.groups_in(text);
  constexpr double rounding = 0.001;
  if (!fields || state->modified > std::stod(std::string(fields->back())) + rounding) return "";
  return std::string(fields->front());
}

void PlainFolder::check_replaceable(const RemoteFile& file, const Context& context) const {
  if (!io::exists(target(file)) || !recorded_hash(file).empty()) return;
  const SharedBytes bytes = io::open_file(target(file));
  const auto keep_going = [&](std::uint64_t /*bytes*/) { context.throw_if_cancelled(); };
  if (bytes->size() != file.size || file.digest().add(*bytes, keep_going).finish() != file.hash) {
    fail<IoError>("{} has changes of its own; pass --force-download to replace it",
                  path_label(target(file)));
  }
  record(file, true);
}

bool PlainFolder::holds(const RemoteFile& file) const {
  return !file.hash.empty() && recorded_hash(file) == file.hash;
}

Store::Slot PlainFolder::slot_for(const RemoteFile& file) const {
  if (!io::exists(bookkeeping(".gitignore"))) io::write_text(bookkeeping(".gitignore"), "*");
  // Two paths can have the same contents, and a path may be too long to add to.
  const std::string name = Digest::lfs().add(file.path).add(file.hash).finish();
  return {bookkeeping("download/" + file.path + ".lock"), bookkeeping("download/" + name),
          target(file)};
}

void PlainFolder::record(const RemoteFile& file, bool is_new) const {
  const fs::path metadata = bookkeeping("download/" + file.path + ".metadata");
  if (!is_new && io::read_text(metadata).starts_with(commit_)) return;
  const double modified = io::state_of(target(file)).value_or(io::FileState()).modified;
  io::write_text(metadata, fmt::format("{}\n{}\n{:.6f}\n", commit_, file.hash, modified));
}

}  // namespace weightcast::hub
