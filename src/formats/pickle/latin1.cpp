#include "formats/pickle/latin1.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/chunks.h"
#include "core/fail.h"
#include "core/once.h"

namespace weightcast::pickle {
namespace {

// Small, since a transposing reader asks for short runs and each decodes from a landmark.
constexpr std::uint64_t landmark_interval = 4096;

[[noreturn]] void fail_size(std::uint64_t size) {
  fail<FormatError>("the array's data is damaged: it is not {} bytes of Latin-1", size);
}

class Latin1Source final : public ByteSource {
 public:
  Latin1Source(SharedBytes text, std::uint64_t size) : text_(std::move(text)), size_(size) {}

  std::uint64_t size() const override { return size_; }

 private:
  /// Where in the text every `landmark_interval`-th byte starts.
  std::vector<std::uint64_t> find_landmarks() const {
    std::vector<std::uint64_t> landmarks;
    std::uint64_t count = 0;
    bool inside = false;
    for (const Range range : cut(text_->size(), default_chunk)) {
      const std::string text = text_->read_string(range.first, range.count);
      for (std::size_t i = 0; i < text.size(); ++i) {
        const auto byte = static_cast<unsigned char>(text[i]);
        if (inside != ((byte & 0xC0) == 0x80) || byte > 0xC3) fail_size(size_);
        if (!inside && count++ % landmark_interval == 0) landmarks.push_back(range.first + i);
        inside = byte >= 0xC0;
      }
    }
    if (count != size_ || inside) fail_size(size_);
    return landmarks;
  }

  void read_inside(std::uint64_t offset, std::span<std::byte> out) const override {
    const std::uint64_t start =
        landmarks_.get([&] { return find_landmarks(); })[offset / landmark_interval];
    const std::uint64_t lead = offset % landmark_interval;
    std::string text =
        text_->read_string(start, std::min(2 * (lead + out.size()), text_->size() - start));
    text.resize(2 * (lead + out.size()));
    const char* next = text.data();
    const auto take = [&] {
      const auto first = static_cast<unsigned char>(*next++);
      return static_cast<std::byte>(first < 0x80 ? first : (first << 6) | (*next++ & 0x3F));
    };
    for (std::uint64_t i = 0; i < lead; ++i) take();
    std::ranges::generate(out, take);
  }

  SharedBytes text_;
  std::uint64_t size_;
  Once<std::vector<std::uint64_t>> landmarks_;
};

}  // namespace

SharedBytes latin1_bytes(SharedBytes text, std::uint64_t size) {
  if (text->size() < size || text->size() > 2 * size) fail_size(size);
  return std::make_shared<Latin1Source>(std::move(text), size);
}

}  // namespace weightcast::pickle
