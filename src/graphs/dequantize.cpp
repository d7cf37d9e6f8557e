#include "graphs/dequantize.h"

#include <array>
#include <numeric>
#include <vector>

#include "core/fail.h"
#include "core/sizes.h"
#include "core/strided_view.h"
#include "encodings/arithmetic.h"

namespace weightcast::graphs {
namespace {

using encodings::Packing;

std::uint64_t product(const Shape& shape, std::size_t first, std::size_t end) {
  return checked_elements(DType::U8, std::span(shape).subspan(first, end - first));
}

Tensor repeated(const Tensor& single, std::uint64_t count) {
  return strided_view(single, {0, {count}, {0}});
}

/// The first `columns` of each of the rows.
Tensor cropped(const Tensor& matrix, std::uint64_t columns) {
  const Shape& shape = matrix.shape();
  return shape[1] == columns ? matrix
                             : strided_view(matrix, {0, {shape[0], columns}, {shape[1], 1}});
}

std::optional<Tensor> scaled(const Tensor& codes, encodings::Scaling scaling,
                             const std::optional<Tensor>& zero_points) {
  const std::uint64_t count = scaling.scales.elements();
  if (zero_points && zero_points->elements() != count && zero_points->elements() != 1) return {};
  if (zero_points) {
    scaling.zero_points =
        zero_points->elements() == count ? *zero_points : repeated(*zero_points, count);
  }
  return encodings::scaled(codes, std::move(scaling));
}

/// `rows` rows of unsigned codes, each of which starts on a byte.
Tensor unpacked(const Tensor& bytes, std::uint64_t rows, std::int64_t bits) {
  std::vector<float> table(std::size_t{1} << bits);
  std::iota(table.begin(), table.end(), 0.0F);
  const Packing packing = bits == 8   ? Packing::bytes
                          : bits == 4 ? Packing::low_nibble_first
                                      : Packing::low_pair_first;
  return encodings::look_up(bytes, packing, encodings::constants(table),
                            {rows, bytes.bytes() / rows * (8 / static_cast<std::uint64_t>(bits))});
}

}  // namespace

std::optional<Tensor> dequantize_broadcast(const Tensor& codes, const Tensor& scales,
                                           const std::optional<Tensor>& zero_points) {
  const Shape& shape = codes.shape();
  const std::size_t rank = shape.size();
  if (scales.shape().size() > rank) return {};
  if (zero_points && zero_points->elements() > 1 && zero_points->shape() != scales.shape()) {
    return {};
  }
  Shape extents = scales.shape();
  extents.insert(extents.begin(), rank - extents.size(), 1);
  std::vector<std::size_t> varying;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    if (extents[axis] == 1) continue;
    if (extents[axis] != shape[axis]) return {};
    varying.push_back(axis);
  }
  if (varying.empty()) return scaled(codes, encodings::per_tensor(codes, scales), zero_points);
  const std::size_t first = varying.front();
  const std::size_t end = varying.back() + 1;
  if (product(shape, first, end) == scales.elements()) {
    return scaled(codes, {scales, product(shape, first, rank), max_size, product(shape, end, rank)},
                  zero_points);
  }
  // [groups, size, out], with a scale for each group of each column.
  if (rank < 3 || extents[rank - 2] != 1 ||
      scales.elements() * shape[rank - 2] != codes.elements()) {
    return {};
  }
  return scaled(codes, {scales, shape.back(), shape[rank - 2], 1}, zero_points);
}

std::optional<Tensor> dequantize_linear(const Tensor& codes, const Tensor& scales,
                                        const std::optional<Tensor>& zero_points, std::int64_t axis,
                                        std::int64_t block) {
  if (scales.elements() == 1) {
    return scaled(codes, encodings::per_tensor(codes, scales), zero_points);
  }
  const Shape& shape = codes.shape();
  const std::size_t rank = shape.size();
  const auto along = static_cast<std::size_t>(axis < 0 ? axis + std::ssize(shape) : axis);
  if (along >= rank) return {};
  if (block <= 0) {
    if (scales.elements() != shape[along]) return {};
    return scaled(codes, encodings::per_channel(codes, along, scales), zero_points);
  }
  const auto size = static_cast<std::uint64_t>(block);
  if (along + 1 == rank) return scaled(codes, {scales, shape.back(), 1, size}, zero_points);
  if (shape[along] % size != 0 && product(shape, 0, along) > 1) return {};
  return scaled(codes, {scales, product(shape, along + 1, rank), size, 1}, zero_points);
}

Tensor dequantize_nbits(const Node& node, const Tensor& codes, const Tensor& scales,
                        const std::optional<Tensor>& zero_points) {
  const auto extent = [&](std::string_view name) {
    const std::int64_t value = node.integer(name, 0);
    if (value <= 0) fail<FormatError>("its {} is {}", name, value);
    return checked_add(0, static_cast<std::uint64_t>(value));
  };
  const std::uint64_t rows = extent("N");
  const std::uint64_t columns = extent("K");
  const std::uint64_t block = extent("block_size");
  const std::int64_t bits = node.integer("bits", 4);
  const std::uint64_t blocks = round_up(columns, block) / block;
  const Tensor values = unpacked(codes, rows, bits);
  if (values.shape()[1] != blocks * block) {
    fail<FormatError>("its codes do not make {} rows of {} in blocks of {}", rows, columns, block);
  }
  const std::array middle{static_cast<float>(1 << (bits - 1))};
  Tensor zeros = zero_points.value_or(repeated(encodings::constants(middle), scales.elements()));
  if (zeros.dtype() == DType::U8) zeros = cropped(unpacked(zeros, rows, bits), blocks);
  return cropped(encodings::scaled(values, {scales, blocks * block, 1, block, zeros}), columns);
}

}  // namespace weightcast::graphs
