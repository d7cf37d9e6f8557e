#include "hub/partial.h"

#include <algorithm>
#include <array>
#include <chrono>

#include "core/byte_order.h"
#include "core/chunks.h"
#include "core/text/pattern.h"
#include "core/text/text.h"
#include "weightcast/hub.h"

namespace weightcast::hub {
namespace fs = std::filesystem;
namespace {

using JournalEntry = std::array<std::byte, sizeof(std::uint64_t)>;

/// Enough parts to keep every connection busy to the end, each long enough to be worth a request.
std::uint64_t part_bytes_for(std::uint64_t size) {
  constexpr std::uint64_t mebibyte = 1 << 20;
  return std::clamp(round_up(size / 32, mebibyte), 8 * mebibyte, 64 * mebibyte);
}

// No other client uses these names, and their ending lets 'hf cache prune' delete them.
fs::path data_path(fs::path scratch) { return scratch += ".weightcast.incomplete"; }
fs::path journal_path(fs::path scratch) { return scratch += ".weightcast-journal.incomplete"; }

void discard(const fs::path& scratch) {
  io::remove_file(journal_path(scratch));
  io::remove_file(data_path(scratch));
}

io::ResumableFile open_data(const fs::path& scratch, std::uint64_t size) {
  const std::optional<io::FileState> left = io::state_of(data_path(scratch));
  if (!left || left->size != size) discard(scratch);
  return {data_path(scratch), size};
}

}  // namespace

Partial::Partial(const RemoteFile& file, const fs::path& scratch)
    : file_(file),
      part_bytes_(part_bytes_for(file.size)),
      filled_(round_up(file.size, part_bytes_) / part_bytes_),
      scratch_(scratch),
      data_(open_data(scratch, file.size)),
      journal_(journal_path(scratch), parts() * sizeof(JournalEntry)),
      digest_(file.digest()) {
  for (std::size_t part = 0; part < parts(); ++part) {
    JournalEntry entry{};
    journal_.read(part * entry.size(), entry);
    filled_[part] = std::min(load<std::uint64_t>(entry.data()), extent_of(part).count);
    inherited_bytes_ += filled_[part];
  }
}

Range Partial::extent_of(std::size_t part) const {
  return {part * part_bytes_, std::min(part_bytes_, file_.size - part * part_bytes_)};
}

Range Partial::missing_from(std::size_t part) const {
  const Range extent = extent_of(part);
  const std::uint64_t filled = filled_[part];
  return {extent.first + filled, extent.count - filled};
}

void Partial::write(std::uint64_t offset, std::string_view bytes) {
  data_.write(offset, std::as_bytes(std::span(bytes)));
  const std::uint64_t end = offset + bytes.size();
  for (std::size_t part = offset / part_bytes_; part * part_bytes_ < end; ++part) {
    const std::uint64_t filled = std::min(part_bytes_, end - part * part_bytes_);
    JournalEntry entry{};
    store(filled, entry.data());
    journal_.write(part * entry.size(), entry);
    filled_[part] = filled;
  }
}

void Partial::hash_ahead() {
  const std::unique_lock lock(hashing_, std::try_to_lock);
  if (!lock) return;
  std::string buffer;
  for (; hashed_parts_ < parts() && missing_from(hashed_parts_).count == 0; ++hashed_parts_) {
    const Range extent = extent_of(hashed_parts_);
    data_.start_writeback(extent.first, extent.count);
    for (const Range piece : cut(extent.count, 4 * default_chunk)) {
      buffer.resize(piece.count);
      data_.read(extent.first + piece.first, std::as_writable_bytes(std::span(buffer)));
      digest_.add(buffer);
    }
  }
}

void Partial::publish(const fs::path& target) {
  hash_ahead();
  try {
    check_hash(file_, digest_);
  } catch (const HubError&) {
    discard(scratch_);
    throw;
  }
  data_.publish(target);
  io::remove_file(journal_path(scratch_));
}

void discard_forgotten(const fs::path& folder) {
  static const Pattern ours(R"(^[0-9a-f]+\.weightcast(-\w+)?\.incomplete$)");
  const auto a_week_ago = fs::file_time_type::clock::now() - std::chrono::weeks(1);
  for (const fs::path& path : io::entries_of(folder)) {
    std::error_code gone;
    if (io::type_of(path) == fs::file_type::directory) {
      discard_forgotten(path);
    } else if (ours.found_in(path_text(path.filename())) &&
               fs::last_write_time(path, gone) < a_week_ago && !gone) {
      io::remove_tree(path);
    }
  }
}

}  // namespace weightcast::hub
