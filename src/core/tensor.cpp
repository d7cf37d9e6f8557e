// The methods of `Tensor`, which check shapes and ranges before a source sees them.

#include "weightcast/tensor.h"

#include <utility>

#include "core/byte_source.h"
#include "core/chunks.h"
#include "core/fail.h"
#include "core/job/bands.h"
#include "core/sizes.h"
#include "core/stored_tensor.h"
#include "core/text/text.h"

namespace weightcast {

std::uint64_t TensorSource::grain() const {
  const std::vector<Tensor> read = inputs();
  return read.empty() ? 0 : read.front().source().grain();
}

std::vector<Tensor> TensorSource::inputs() const {
  const Tensor* input = made_from(0).tensor;
  return input == nullptr ? std::vector<Tensor>() : std::vector{*input};
}

Tensor::Tensor(DType dtype, Shape shape, std::shared_ptr<const TensorSource> source)
    : dtype_(dtype),
      shape_(std::move(shape)),
      elements_(checked_elements(dtype, shape_)),
      source_(std::move(source)) {
  if (!source_) fail<UsageError>("a tensor needs a source");
}

Tensor Tensor::from_bytes(DType dtype, Shape shape, std::vector<std::byte> bytes) {
  const std::uint64_t needed = byte_size(dtype, checked_elements(dtype, shape));
  if (bytes.size() != needed) {
    fail<UsageError>("{} {} takes {} bytes, not {}", name_of(dtype), shape_text(shape), needed,
                     bytes.size());
  }
  return stored_tensor(dtype, std::move(shape), memory_source(std::move(bytes)), 0);
}

std::string_view Tensor::stored_type() const {
  return encoding() == nullptr ? name_of(dtype_) : encoding()->name;
}

std::uint64_t Tensor::stored_bytes() const {
  if (encoding() == nullptr) return bytes();
  std::uint64_t total = 0;
  for (const Encoding::Part& part : encoding()->parts) total += part.tensor.bytes();
  return total;
}

Tensor Tensor::reshaped(Shape shape) const {
  Tensor result(dtype_, std::move(shape), source_);
  if (result.elements_ != elements_) {
    fail<UsageError>("cannot reshape {} to {}", shape_text(shape_), shape_text(result.shape_));
  }
  return result;
}

void Tensor::read(Range range, std::span<std::byte> out, Workspace& workspace) const {
  const std::uint32_t block = info(dtype_).block_elements;
  if (range.first > elements_ || range.count > elements_ - range.first ||
      range.first % block != 0 || range.count % block != 0) {
    fail<UsageError>("{} elements from {} are not whole blocks inside {} {}", range.count,
                     range.first, name_of(dtype_), shape_text(shape_));
  }
  const std::uint64_t size = byte_size(dtype_, range.count);
  if (out.size() < size) fail<UsageError>("{} bytes do not fit a buffer of {}", size, out.size());
  out = out.first(size);
  if (size == 0 || (workspace.kept_ != nullptr && workspace.kept_->serve(*this, range, out))) {
    return;
  }
  source_->read(range, out, workspace);
}

std::vector<std::byte> Tensor::read_all() const {
  std::vector<std::byte> result(bytes());
  Workspace workspace;
  for (const Range range : chunks_of(*this)) {
    read(range, std::span(result).subspan(byte_size(dtype_, range.first)), workspace);
  }
  return result;
}

}  // namespace weightcast
