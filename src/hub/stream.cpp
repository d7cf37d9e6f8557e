#include "hub/stream.h"

#include <algorithm>
#include <chrono>
#include <cstring>

#include "core/job/first_pass.h"
#include "core/sizes.h"

namespace weightcast::hub {
namespace {

constexpr std::uint64_t block_bytes = std::uint64_t{8} << 20;
constexpr std::size_t most_blocks = 14;
constexpr std::uint64_t most_ahead = 6;
constexpr std::size_t most_aside = 128;

std::uint64_t blocks_in(const Fetcher& file) {
  return round_up(file.file().size, block_bytes) / block_bytes;
}

/// A block for which no thread could be started counts as ready, since its reader fetches it.
template <typename Future>
bool is_ready(const Future& future, int milliseconds = 0) {
  return future.wait_for(std::chrono::milliseconds(milliseconds)) != std::future_status::timeout;
}

}  // namespace

void Stream::read(const Fetcher& file, std::uint64_t offset, std::span<std::byte> out,
                  const Context& context) {
  while (!out.empty()) {
    const Future block = request(file, offset / block_bytes);
    check_through(file, offset / block_bytes, context);
    const std::string_view bytes =
        std::string_view(await(block, context)).substr(offset % block_bytes, out.size());
    std::memcpy(out.data(), bytes.data(), bytes.size());
    offset += bytes.size();
    out = out.subspan(bytes.size());
  }
}

std::list<Stream::Block>::iterator Stream::find(const Fetcher& file, std::uint64_t index) {
  return std::ranges::find_if(
      blocks_, [&](const Block& block) { return block.file == &file && block.index == index; });
}

/// Without room on a disk, the block is simply fetched again.
void Stream::set_aside(const Block& block) try {
  const std::pair key(block.file, block.index);
  const Contents& contents = block.contents.get();
  const std::scoped_lock lock(aside_mutex_);
  if (!contents.failure.empty() || std::ranges::count(aside_blocks_, key) > 0) return;
  if (!aside_) {
    const std::filesystem::path folder = std::filesystem::temp_directory_path();
    aside_.emplace(folder, folder / "(a temporary file)", 0);
    aside_blocks_.resize(most_aside);
  }
  const std::size_t place = next_aside_++ % most_aside;
  aside_blocks_[place] = {};
  aside_->write(place * block_bytes, std::as_bytes(std::span(contents.bytes)));
  aside_blocks_[place] = key;
} catch (const std::exception&) {
  return;
}

std::optional<std::string> Stream::take_back(const Fetcher& file, std::uint64_t index) {
  const std::scoped_lock lock(aside_mutex_);
  const auto found = std::ranges::find(aside_blocks_, std::pair(&file, index));
  if (!aside_ || found == aside_blocks_.end()) return std::nullopt;
  std::string bytes(std::min(block_bytes, file.file().size - index * block_bytes), '\0');
  aside_->read(static_cast<std::uint64_t>(found - aside_blocks_.begin()) * block_bytes,
               std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

Stream::Block& Stream::touch(const Fetcher& file, std::uint64_t index) {
  if (const auto found = find(file, index); found != blocks_.end()) {
    blocks_.splice(blocks_.end(), blocks_, found);
    return *found;
  }
  // Dropping a block that is still on its way would wait for it.
  for (auto old = blocks_.begin(); blocks_.size() >= most_blocks && old != blocks_.end();) {
    const bool can_go = is_ready(old->contents);
    if (can_go && (!old->was_read || old->will_be_read_again)) set_aside(*old);
    old = can_go ? blocks_.erase(old) : std::next(old);
  }
  const auto fetch = [this, &file, index, first = index * block_bytes]() -> Contents {
    try {
      if (std::optional<std::string> bytes = take_back(file, index)) return {std::move(*bytes)};
      return {
          file.read({first, std::min(block_bytes, file.file().size - first)}, relay_.context())};
    } catch (const Error& error) {
      return {"", error.what()};
    }
  };
  return blocks_.emplace_back(
      Block{&file, index, std::async(std::launch::async | std::launch::deferred, fetch).share()});
}

Stream::Future Stream::request(const Fetcher& file, std::uint64_t index) {
  const std::scoped_lock lock(blocks_mutex_);
  // As far ahead as the reader has come in order, so that picking out a few tensors wastes little.
  std::uint64_t run = 0;
  while (run < std::min(index, most_ahead) && find(file, index - run - 1) != blocks_.end()) ++run;
  Block& block = touch(file, index);
  block.was_read = true;
  block.will_be_read_again |= is_in_first_pass();
  Future wanted = block.contents;
  for (std::uint64_t next = index + 1; next <= index + run && next < blocks_in(file); ++next) {
    touch(file, next);
  }
  return wanted;
}

const std::string& Stream::await(const Future& block, const Context& context) {
  constexpr int poll_milliseconds = 50;
  while (!is_ready(block, poll_milliseconds)) {
    relay_.pass_warnings(context);
    context.throw_if_cancelled();
  }
  relay_.pass_warnings(context);
  if (!block.get().failure.empty()) throw HubError(block.get().failure);
  return block.get().bytes;
}

// Hashes the blocks up to `index`, if they have come in order. Every reader waits here for the next
// block to be hashed, so none can evict that block first.
void Stream::check_through(const Fetcher& file, std::uint64_t index, const Context& context) {
  const std::scoped_lock lock(checks_mutex_);
  Check& check = checks_[&file];
  if (!check.failure.empty()) throw HubError(check.failure);
  while (check.next_block <= index) {
    std::unique_lock finding(blocks_mutex_);
    const auto found = find(file, check.next_block);
    if (found == blocks_.end()) return;
    const Future block = found->contents;
    finding.unlock();
    if (!check.digest) check.digest = file.file().digest();
    check.digest->add(await(block, context));
    if (++check.next_block < blocks_in(file)) continue;
    try {
      check_hash(file.file(), *check.digest);
    } catch (const HubError& error) {
      check.failure = error.what();
      throw;
    }
  }
}

}  // namespace weightcast::hub
