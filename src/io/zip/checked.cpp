#include "io/zip/checked.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/chunks.h"
#include "core/fail.h"
#include "io/system.h"
#include "io/zip/crc.h"

namespace weightcast::io {
namespace {

/// Transposing makes reads below this size, which are cheaper to repeat in bulk than to count.
constexpr std::uint64_t least_counted_bytes = 4096;
constexpr std::uint64_t check_buffer_bytes = std::uint64_t{512} << 10;
constexpr std::uint64_t check_task_bytes = std::uint64_t{16} << 20;

}  // namespace

CheckedBytes::CheckedBytes(SharedBytes bytes, std::uint32_t crc, std::string label)
    : bytes_(std::move(bytes)), expected_(crc), label_(std::move(label)), gaps_{{size(), 0}} {}

void CheckedBytes::read_inside(std::uint64_t offset, std::span<std::byte> out) const {
  if (is_sound_) return bytes_->read(offset, out);
  // A header in front of an array is counted now, while a stream still has it at hand.
  if (offset < least_counted_bytes) check({0, offset});
  bytes_->read(offset, out);
  if (out.size() >= least_counted_bytes || offset + out.size() == size()) count(offset, out);
  if (is_sound_) return;
  DeferredChecks* const deferred = Ambient<DeferredChecks>::get();
  deferred != nullptr ? deferred->add(shared_from_this()) : check({0, size()});
}

void CheckedBytes::check(Range range) const {
  std::vector<std::byte> buffer;
  for (std::unique_lock lock(mutex_); const auto gap = first_gap_in(range); lock.lock()) {
    lock.unlock();
    buffer.resize(std::min(gap->count, check_buffer_bytes));
    bytes_->read(gap->first, buffer);
    count(gap->first, buffer);
  }
}

void CheckedBytes::count(std::uint64_t offset, std::span<const std::byte> bytes) const {
  std::unique_lock lock(mutex_);
  while (const std::optional<Range> gap = first_gap_in({offset, bytes.size()})) {
    lock.unlock();
    const std::uint32_t crc = continue_crc(0, bytes.subspan(gap->first - offset, gap->count));
    const std::uint32_t share = join_crcs(crc, 0, size() - gap->first - gap->count);
    lock.lock();
    // Another thread may have counted some of it meanwhile.
    if (first_gap_in(*gap).value_or(Range()).count == gap->count) close_gap(*gap, share);
  }
}

/// The caller holds the lock. Every path comes by here, so this is where damage is reported.
std::optional<Range> CheckedBytes::first_gap_in(Range range) const {
  if (gaps_.empty() && !is_sound_) {
    fail<FormatError>("{} is damaged: it does not match its CRC. Fetch or copy the file again",
                      label_);
  }
  const auto gap = gaps_.upper_bound(range.first);
  if (gap == gaps_.end()) return std::nullopt;
  const std::uint64_t first = std::max(gap->second, range.first);
  const std::uint64_t end = std::min(gap->first, range.first + range.count);
  return first < end ? std::optional(Range{first, end - first}) : std::nullopt;
}

/// The caller holds the lock.
void CheckedBytes::close_gap(Range piece, std::uint32_t share) const {
  const auto gap = gaps_.upper_bound(piece.first);
  const std::uint64_t start = std::exchange(gap->second, piece.first + piece.count);
  if (gap->second == gap->first) gaps_.erase(gap);
  if (start < piece.first) gaps_.emplace(piece.first, start);
  crc_ ^= share;
  is_sound_ = gaps_.empty() && crc_ == expected_;
}

SharedBytes unchecked(const SharedBytes& bytes) {
  const auto* checked = dynamic_cast<const CheckedBytes*>(bytes.get());
  return checked != nullptr ? checked->unchecked() : bytes;
}

void DeferredChecks::add(std::shared_ptr<const CheckedBytes> bytes) {
  const std::scoped_lock lock(mutex_);
  begun_.insert(std::move(bytes));
}

void DeferredChecks::finish(const Context& context) {
  std::vector<std::pair<const CheckedBytes*, Range>> tasks;
  std::uint64_t total = 0;
  for (const auto& bytes : begun_) {
    if (bytes->is_sound()) continue;
    for (const Range range : cut(bytes->size(), check_task_bytes)) {
      tasks.emplace_back(bytes.get(), range);
    }
    total += bytes->size();
  }
  const auto check = [&](std::size_t i, Worker& worker) {
    const auto& [bytes, range] = tasks[i];
    bytes->check(range);
    worker.advance(range.count);
  };
  run({"checking CRCs", tasks.size(), total, check}, context);
}

}  // namespace weightcast::io
