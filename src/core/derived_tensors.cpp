#include "core/derived_tensors.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/fail.h"
#include "core/sizes.h"
#include "core/text/text.h"

namespace weightcast {
namespace {

class Reinterpretation final : public TensorSource {
 public:
  Reinterpretation(Tensor original, DType dtype) : original_(std::move(original)), dtype_(dtype) {}

  void read(Range range, std::span<std::byte> out, Workspace& workspace) const override {
    const DTypeInfo& from = info(original_.dtype());
    const std::uint64_t start = byte_size(dtype_, range.first);
    const std::uint64_t lead = start % from.block_bytes;
    const std::uint64_t covered = round_up(lead + out.size(), from.block_bytes);
    const Range blocks{start / from.block_bytes * from.block_elements,
                       covered / from.block_bytes * from.block_elements};
    if (covered == out.size()) return original_.read(blocks, out, workspace);
    const Scratch<std::byte> wider(workspace, covered);
    original_.read(blocks, wider.span(), workspace);
    std::memcpy(out.data(), wider.data() + lead, out.size());
  }

  std::vector<Tensor> inputs() const override { return {original_}; }
  std::string_view obstacle() const override { return original_.source().obstacle(); }

 private:
  Tensor original_;
  DType dtype_;
};

class Concatenation final : public TensorSource {
 public:
  explicit Concatenation(std::vector<Tensor> parts) : parts_(std::move(parts)) {
    for (const Tensor& part : parts_) ends_.push_back(checked_add(elements(), part.elements()));
  }

  std::uint64_t elements() const { return ends_.empty() ? 0 : ends_.back(); }

  void read(Range range, std::span<std::byte> out, Workspace& workspace) const override {
    while (range.count > 0) {
      const auto [part, first] = made_from(range.first);
      const std::uint64_t count = std::min(range.count, part->elements() - first);
      part->read({first, count}, out, workspace);
      out = out.subspan(byte_size(part->dtype(), count));
      range = {range.first + count, range.count - count};
    }
  }

  Element made_from(std::uint64_t index) const override {
    const auto end = std::ranges::upper_bound(ends_, index);
    const Tensor& part = parts_[static_cast<std::size_t>(end - ends_.begin())];
    return {&part, index - (*end - part.elements())};
  }
  std::vector<Tensor> inputs() const override { return parts_; }

 private:
  std::vector<Tensor> parts_;
  std::vector<std::uint64_t> ends_;
};

class Refusal final : public TensorSource {
 public:
  explicit Refusal(std::string reason) : reason_(std::move(reason)) {}

  void read(Range /*range*/, std::span<std::byte> /*out*/,
            Workspace& /*workspace*/) const override {
    throw UnsupportedError(reason_);
  }

  std::string_view obstacle() const override { return reason_; }

 private:
  std::string reason_;
};

}  // namespace

Tensor reinterpreted(const Tensor& tensor, DType dtype, Shape shape) {
  Tensor result(dtype, std::move(shape), std::make_shared<Reinterpretation>(tensor, dtype));
  if (result.bytes() != tensor.bytes()) {
    fail<FormatError>("{} bytes do not make {} {}", tensor.bytes(), name_of(dtype),
                      shape_text(result.shape()));
  }
  return result;
}

Tensor concatenated(std::vector<Tensor> parts, Shape shape) {
  if (parts.empty()) fail<FormatError>("it has no parts");
  const DType dtype = parts.front().dtype();
  if (std::ranges::any_of(parts, [&](const Tensor& part) { return part.dtype() != dtype; })) {
    fail<FormatError>("its parts differ in type");
  }
  const auto source = std::make_shared<Concatenation>(std::move(parts));
  Tensor result(dtype, std::move(shape), source);
  if (result.elements() != source->elements()) {
    fail<FormatError>("its parts hold {}, which do not make {}",
                      counted(source->elements(), "element"), shape_text(result.shape()));
  }
  return result;
}

Tensor unreadable(DType dtype, Shape shape, std::string reason) {
  return {dtype, std::move(shape), std::make_shared<Refusal>(std::move(reason))};
}

void require_readable(const Tensor& tensor) {
  const std::string_view obstacle = tensor.source().obstacle();
  if (!obstacle.empty()) throw UnsupportedError(std::string(obstacle));
}

}  // namespace weightcast
