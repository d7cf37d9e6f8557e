#include "core/stored_tensor.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "core/fail.h"
#include "core/sizes.h"

namespace weightcast {
namespace {

/// The numbers in a block whose bytes must be reversed.
struct Swaps {
  std::size_t width = 0;
  std::vector<std::size_t> offsets;
};

Swaps swaps_for(DType dtype, std::endian order) {
  using enum DType;
  // The types whose only multi-byte fields are F16 scales, and where those lie.
  static const std::map<DType, std::vector<std::size_t>> scales{
      {Q8_0, {0}},    {Q4_0, {0}},    {Q4_1, {0, 2}}, {Q2_K, {80, 82}}, {Q3_K, {108}},
      {Q4_K, {0, 2}}, {Q5_K, {0, 2}}, {Q6_K, {208}},  {IQ4_NL, {0}},    {TQ1_0, {52}},
      {TQ2_0, {64}},  {MXFP4, {}},    {NVFP4, {}}};
  const DTypeInfo& type = info(dtype);
  if (order == std::endian::little) return {};
  if (type.kind == Kind::complex) return {type.block_bytes / 2, {0, type.block_bytes / 2}};
  if (type.kind != Kind::quantized) return {type.block_bytes, {0}};
  if (!scales.contains(dtype)) {
    fail<UnsupportedError>("big-endian {} has no agreed layout, so it cannot be read", type.name);
  }
  return {2, scales.at(dtype)};
}

class StoredSource final : public TensorSource {
 public:
  StoredSource(DType dtype, SharedBytes bytes, std::uint64_t offset, std::endian order)
      : dtype_(dtype), bytes_(std::move(bytes)), offset_(offset), swaps_(swaps_for(dtype, order)) {}

  void read(Range range, std::span<std::byte> out, Workspace& /*workspace*/) const override {
    bytes_->read(offset_ + byte_size(dtype_, range.first), out);
    const std::size_t block = info(dtype_).block_bytes;
    for (const std::size_t offset : swaps_.offsets) {
      for (std::size_t i = offset; i < out.size(); i += block) {
        std::ranges::reverse(out.subspan(i, swaps_.width));
      }
    }
  }

  std::vector<Tensor> inputs() const override { return bytes_->passes(); }

  std::optional<Extent> extent() const {
    if (!swaps_.offsets.empty()) return std::nullopt;
    return unsliced({bytes_, offset_});
  }

 private:
  DType dtype_;
  SharedBytes bytes_;
  std::uint64_t offset_;
  Swaps swaps_;
};

}  // namespace

Tensor stored_tensor(DType dtype, Shape shape, const SharedBytes& bytes, std::uint64_t offset,
                     std::endian order) {
  Tensor tensor(dtype, std::move(shape),
                std::make_shared<StoredSource>(dtype, bytes, offset, order));
  if (tensor.bytes() > 0) bytes->require(offset, tensor.bytes());
  return tensor;
}

std::optional<Extent> extent_of(const Tensor& tensor) {
  const auto* stored = dynamic_cast<const StoredSource*>(&tensor.source());
  return stored == nullptr ? std::nullopt : stored->extent();
}

Tensor byte_tensor(const SharedBytes& bytes) {
  return stored_tensor(DType::U8, {bytes->size()}, bytes, 0);
}

Tensor byte_tensor(std::string_view text) { return byte_tensor(memory_source(text)); }

}  // namespace weightcast
