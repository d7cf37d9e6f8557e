#include "hub/header_window.h"

#include <algorithm>
#include <cstring>

namespace weightcast::hub {
namespace {

constexpr std::uint64_t first_step = std::uint64_t{64} << 10;
constexpr std::uint64_t longest_step = std::uint64_t{4} << 20;

}  // namespace

void HeaderWindow::read(const Fetcher& file, std::uint64_t offset, std::span<std::byte> out,
                        const Context& context) {
  const std::scoped_lock lock(mutex_);
  if (offset < start_ || offset > start_ + bytes_.size()) {
    start_ = offset;
    bytes_.clear();
    step_ = 0;
  }
  const std::uint64_t size = file.file().size;
  if (const std::uint64_t end = start_ + bytes_.size(); offset + out.size() > end) {
    step_ = std::clamp(2 * step_, first_step, longest_step);
    const std::uint64_t count = std::min(std::max(offset + out.size() - end, step_), size - end);
    std::string longer = bytes_.substr(offset - start_) + file.read({end, count}, context);
    if (longer.size() == size && !file.file().hash.empty()) {
      check_hash(file.file(), file.file().digest().add(longer));
    }
    bytes_ = std::move(longer);
    start_ = offset;
  }
  std::memcpy(out.data(), bytes_.data() + (offset - start_), out.size());
}

void HeaderWindow::clear() {
  const std::scoped_lock lock(mutex_);
  std::string().swap(bytes_);
}

}  // namespace weightcast::hub
