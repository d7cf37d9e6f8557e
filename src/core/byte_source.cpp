#include "core/byte_source.h"

#include <cstring>
#include <utility>

#include "core/fail.h"
#include "core/sizes.h"
#include "core/text/text.h"

namespace weightcast {
namespace {

class MemorySource final : public ByteSource {
 public:
  explicit MemorySource(std::vector<std::byte> bytes) : bytes_(std::move(bytes)) {}

  std::uint64_t size() const override { return bytes_.size(); }

 private:
  void read_inside(std::uint64_t offset, std::span<std::byte> out) const override {
    std::memcpy(out.data(), bytes_.data() + offset, out.size());
  }

  std::vector<std::byte> bytes_;
};

class Slice final : public ByteSource {
 public:
  Slice(SharedBytes whole, std::uint64_t offset, std::uint64_t length)
      : whole_(std::move(whole)), offset_(offset), length_(length) {}

  std::uint64_t size() const override { return length_; }
  std::vector<Tensor> passes() const override { return whole_->passes(); }
  Extent in_whole(std::uint64_t offset) const { return {whole_, offset_ + offset}; }

 private:
  void read_inside(std::uint64_t offset, std::span<std::byte> out) const override {
    whole_->read(offset_ + offset, out);
  }

  SharedBytes whole_;
  std::uint64_t offset_;
  std::uint64_t length_;
};

}  // namespace

void ByteSource::read(std::uint64_t offset, std::span<std::byte> out) const {
  require(offset, out.size());
  if (!out.empty()) read_inside(offset, out);
}

std::string ByteSource::read_string(std::uint64_t offset, std::uint64_t length) const {
  require(offset, length);
  std::string text(length, '\0');
  read(offset, std::as_writable_bytes(std::span(text)));
  return text;
}

void ByteSource::require(std::uint64_t offset, std::uint64_t length) const {
  const std::uint64_t end = checked_add(offset, length);
  if (end > size()) {
    fail<FormatError>(
        "the file is truncated: it needs at least {} bytes but has {}. If a download was cut off, "
        "fetch it again",
        with_commas(end), with_commas(size()));
  }
}

SharedBytes memory_source(std::vector<std::byte> bytes) {
  return std::make_shared<MemorySource>(std::move(bytes));
}

SharedBytes memory_source(std::string_view text) {
  const auto bytes = std::as_bytes(std::span(text));
  return memory_source(std::vector(bytes.begin(), bytes.end()));
}

SharedBytes slice(SharedBytes whole, std::uint64_t offset, std::uint64_t length) {
  whole->require(offset, length);
  return std::make_shared<Slice>(std::move(whole), offset, length);
}

Extent unsliced(Extent extent) {
  while (const auto* part = dynamic_cast<const Slice*>(extent.bytes.get())) {
    extent = part->in_whole(extent.offset);
  }
  return extent;
}

}  // namespace weightcast
