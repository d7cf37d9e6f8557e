#include "diffusion/batch.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/fail.h"
#include "core/text/text.h"
#include "kernels/numbers.h"
#include "weightcast/values.h"

namespace weightcast::diffusion {
namespace {

template <typename Number>
Tensor tensor_of(DType dtype, const Batch& batch) {
  std::vector<std::byte> bytes(batch.values.size() * sizeof(Number));
  for (std::size_t i = 0; i < batch.values.size(); ++i) {
    const float value = batch.values[i];
    const auto number = static_cast<Number>(std::is_integral_v<Number> ? std::round(value) : value);
    std::memcpy(&bytes[i * sizeof number], &number, sizeof number);
  }
  return Tensor::from_bytes(dtype, batch.shape, std::move(bytes));
}

}  // namespace

Batch Batch::of(const Tensor& tensor) {
  Batch batch{tensor.shape(), Floats(tensor.elements())};
  Workspace workspace;
  kernels::read_floats(tensor, 0, {std::begin(batch.values), batch.values.size()}, workspace);
  return batch;
}

Batch Batch::joined(const std::vector<Batch>& batches) {
  Shape shape = batches.front().shape;
  shape.front() = 0;
  for (const Batch& each : batches) shape.front() += each.rows();
  Batch result{shape, Floats(shape.front() * batches.front().row_size())};
  float* out = std::begin(result.values);
  for (const Batch& each : batches) {
    if (each.row_size() != result.row_size()) {
      fail<FormatError>("{} does not go with {}", shape_text(each.shape), shape_text(shape));
    }
    out = std::ranges::copy(each.values, out).out;
  }
  return result;
}

Batch Batch::picked(const std::vector<std::size_t>& indices) const {
  const std::size_t size = row_size();
  Batch result{shape, Floats(indices.size() * size)};
  result.shape.front() = indices.size();
  float* out = std::begin(result.values);
  for (const std::size_t row : indices) out = std::copy_n(&values[row * size], size, out);
  return result;
}

Batch Batch::beside(const Batch& other) const {
  if (!std::equal(shape.begin(), shape.end() - 1, other.shape.begin(), other.shape.end() - 1)) {
    fail<FormatError>("{} does not go with {}", shape_text(other.shape), shape_text(shape));
  }
  const auto [left, right] = std::pair(shape.back(), other.shape.back());
  Batch result{shape, Floats(values.size() + other.values.size())};
  result.shape.back() = left + right;
  float* out = std::begin(result.values);
  for (std::size_t line = 0; line < values.size() / left; ++line) {
    out = std::copy_n(&values[line * left], left, out);
    out = std::copy_n(&other.values[line * right], right, out);
  }
  return result;
}

Tensor Batch::as(std::string_view type) const {
  if (type == "I64") return tensor_of<std::int64_t>(DType::I64, *this);
  if (type == "I32") return tensor_of<std::int32_t>(DType::I32, *this);
  if (type == "F64") return tensor_of<double>(DType::F64, *this);
  if (type == "F32") {
    const auto bytes = std::as_bytes(std::span(std::begin(values), values.size()));
    return Tensor::from_bytes(DType::F32, shape, {bytes.begin(), bytes.end()});
  }
  if (type == "F16") return recode(as("F32"), DType::F16);
  if (type == "BF16") return recode(as("F32"), DType::BF16);
  fail<UnsupportedError>("it has the type {}, which generate cannot supply", quote(type));
}

}  // namespace weightcast::diffusion
