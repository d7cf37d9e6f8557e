#include "encodings/arithmetic.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

#include "core/derived_tensors.h"
#include "core/fail.h"
#include "core/sizes.h"
#include "core/strided_view.h"
#include "core/text/text.h"
#include "kernels/kernels.h"
#include "kernels/numbers.h"

namespace weightcast::encodings {
namespace {

using kernels::read_floats;

constexpr std::uint64_t largest_rotation = 65536;

std::uint64_t blocks_in(std::uint64_t extent, std::uint64_t block) {
  return round_up(extent, block) / block;
}

/// A source of F32 values that computes them in aligned memory, `unit` at a time.
class Computed : public TensorSource {
 public:
  explicit Computed(Tensor input, std::uint64_t unit = 1) : input_(std::move(input)), unit_(unit) {
    kernels::require_decodable(input_);
  }

  void read(Range range, std::span<std::byte> out, Workspace& workspace) const final {
    const std::uint64_t lead = range.first % unit_;
    const Scratch<float> values(workspace, round_up(lead + range.count, unit_));
    compute(range.first - lead, values.span(), workspace);
    std::memcpy(out.data(), values.data() + lead, out.size());
  }

  std::vector<Tensor> inputs() const final { return {input_}; }

 protected:
  const Tensor& input() const { return input_; }
  std::uint64_t unit() const { return unit_; }

 private:
  virtual void compute(std::uint64_t first, std::span<float> out, Workspace& workspace) const = 0;

  Tensor input_;
  std::uint64_t unit_;
};

class Lookup final : public Computed {
 public:
  Lookup(const Tensor& codes, Packing packing, Tensor table)
      : Computed(reinterpreted(codes, DType::U8, {codes.bytes()}), codes_per_byte(packing)),
        high_first_(packing == Packing::high_nibble_first),
        table_(std::move(table)) {}

  static unsigned codes_per_byte(Packing packing) {
    if (packing == Packing::bytes) return 1;
    return packing == Packing::low_pair_first ? 4 : 2;
  }

 private:
  void compute(std::uint64_t first, std::span<float> out, Workspace& workspace) const override {
    const Scratch<float> table(workspace, table_.elements());
    read_floats(table_, 0, table.span(), workspace);
    const Scratch<std::byte> bytes(workspace, out.size() / unit());
    input().read({first / unit(), bytes.span().size()}, bytes.span(), workspace);
    if (unit() == 2) {
      return kernels::active_kernels().look_up_nibbles(bytes.data(), table.data(), high_first_,
                                                       out.data(), out.size());
    }
    const std::uint64_t width = 8 / unit();
    float* next = out.data();
    for (const std::byte byte : bytes.span()) {
      for (std::uint64_t shift = 0; shift < 8; shift += width) {
        const auto code = std::to_integer<std::size_t>(byte >> shift);
        *next++ = table.data()[code & (table_.elements() - 1)];
      }
    }
  }

  bool high_first_;
  Tensor table_;
};

class Scaled final : public Computed {
 public:
  Scaled(const Tensor& codes, Scaling scaling)
      : Computed(codes, info(codes.dtype()).block_elements),
        scaling_(std::move(scaling)),
        blocks_across_(blocks_in(scaling_.columns, scaling_.block_columns)) {}

 private:
  std::uint64_t block_of(std::uint64_t element) const {
    return element / scaling_.columns / scaling_.block_rows * blocks_across_ +
           element % scaling_.columns / scaling_.block_columns;
  }

  /// A run of blocks that covers the elements from `first` to `last`, inclusive.
  Range blocks_of(std::uint64_t first, std::uint64_t last) const {
    if (first / scaling_.columns != last / scaling_.columns) {
      first -= first % scaling_.columns;
      last = round_up(last + 1, scaling_.columns) - 1;
    }
    return {block_of(first), block_of(last) - block_of(first) + 1};
  }

  void compute(std::uint64_t first, std::span<float> out, Workspace& workspace) const override {
    read_floats(input(), first, out, workspace);
    const Range blocks = blocks_of(first, first + out.size() - 1);
    const Scratch<float> scales(workspace, blocks.count);
    const Scratch<float> zeros(workspace, blocks.count);
    const Scratch<float> offsets(workspace, blocks.count);
    float global = 1;
    read_floats(scaling_.scales, blocks.first, scales.span(), workspace);
    std::ranges::fill(zeros.span(), 0.0F);
    if (scaling_.zero_points) {
      read_floats(*scaling_.zero_points, blocks.first, zeros.span(), workspace);
    }
    // Adding -0 changes nothing.
    std::ranges::fill(offsets.span(), scaling_.offset == 0 ? -0.0F : scaling_.offset);
    if (scaling_.offsets) read_floats(*scaling_.offsets, blocks.first, offsets.span(), workspace);
    if (scaling_.global_scale) read_floats(*scaling_.global_scale, 0, {&global, 1}, workspace);

    const float factor = scaling_.factor;
    while (!out.empty()) {
      const std::uint64_t column = first % scaling_.columns;
      const std::uint64_t run =
          std::min<std::uint64_t>({out.size(), scaling_.columns - column,
                                   scaling_.block_columns - column % scaling_.block_columns});
      const std::uint64_t block = block_of(first) - blocks.first;
      const float scale = scales.data()[block] * global;
      const float offset = offsets.data()[block];
      const float zero = zeros.data()[block];
      for (float& value : out.first(run)) value = (value - zero) * scale * factor + offset;
      first += run;
      out = out.subspan(run);
    }
  }

  Scaling scaling_;
  std::uint64_t blocks_across_;
};

class ColumnScaled final : public Computed {
 public:
  ColumnScaled(const Tensor& matrix, Tensor factors, bool divides)
      : Computed(matrix, matrix_shape(matrix)[1]), factors_(std::move(factors)), divides_(divides) {
    expect_numbers(factors_, unit(), "scales of inputs");
  }

 private:
  void compute(std::uint64_t first, std::span<float> out, Workspace& workspace) const override {
    const Scratch<float> factors(workspace, unit());
    read_floats(input(), first, out, workspace);
    read_floats(factors_, 0, factors.span(), workspace);
    for (float& factor : factors.span()) factor = divides_ && factor != 0 ? 1 / factor : factor;
    for (float* row = out.data(); row < out.data() + out.size(); row += unit()) {
      std::ranges::transform(factors.span(), std::span(row, unit()), row, std::multiplies());
    }
  }

  Tensor factors_;
  bool divides_;
};

class Rotated final : public Computed {
 public:
  Rotated(const Tensor& weight, Rotation rotation)
      : Computed(weight, rotation.size), is_sylvesters_(rotation.is_sylvesters) {}

 private:
  void compute(std::uint64_t first, std::span<float> out, Workspace& workspace) const override {
    read_floats(input(), first, out, workspace);
    if (!is_sylvesters_) {
      return kernels::active_kernels().rotate(out.data(), out.data(), out.size(), unit());
    }
    for (std::size_t stride = 1; stride < unit(); stride *= 2) {
      for (std::size_t start = 0; start < out.size(); start += 2 * stride) {
        for (float* x = &out[start]; x < &out[start] + stride; ++x) {
          x[stride] = std::exchange(x[0], x[0] + x[stride]) - x[stride];
        }
      }
    }
    const float norm = 1 / std::sqrt(static_cast<float>(unit()));
    for (float& value : out) value *= norm;
  }

  bool is_sylvesters_;
};

class PlusProduct final : public Computed {
 public:
  PlusProduct(const Tensor& weight, Tensor up, Tensor down, float factor)
      : Computed(weight, weight.shape()[1]),
        up_(std::move(up)),
        down_(std::move(down)),
        factor_(factor) {}

 private:
  void compute(std::uint64_t first, std::span<float> out, Workspace& workspace) const override {
    const std::uint64_t columns = unit();
    const std::uint64_t rows = out.size() / columns;
    const std::uint64_t rank = up_.shape()[1];
    const Scratch<float> up(workspace, rows * rank);
    const Scratch<float> down(workspace, rank * columns);
    read_floats(input(), first, out, workspace);
    read_floats(up_, first / columns * rank, up.span(), workspace);
    for (float& value : up.span()) value *= factor_;
    read_floats(down_, 0, down.span(), workspace);
    kernels::active_kernels().add_product(
        {up.data(), rank, down.data(), columns, out.data(), columns, rows, rank, columns});
  }

  Tensor up_;
  Tensor down_;
  float factor_;
};

}  // namespace

Tensor constants(std::span<const float> values) {
  const auto bytes = std::as_bytes(values);
  return Tensor::from_bytes(DType::F32, {values.size()}, {bytes.begin(), bytes.end()});
}

Tensor look_up(const Tensor& codes, Packing packing, const Tensor& table, Shape shape) {
  const unsigned per_byte = Lookup::codes_per_byte(packing);
  expect_numbers(table, std::uint64_t{1} << (8 / per_byte), "code values");
  if (blocks_in(checked_elements(DType::F32, shape), per_byte) != codes.bytes()) {
    fail<FormatError>("{} of codes do not make shape {}", counted(codes.bytes(), "byte"),
                      shape_text(shape));
  }
  return {DType::F32, std::move(shape), std::make_shared<Lookup>(codes, packing, table)};
}

Scaling per_tensor(const Tensor& codes, Tensor scale) {
  return {std::move(scale), codes.elements(), 1, codes.elements()};
}

Scaling per_channel(const Tensor& codes, std::size_t axis, Tensor scales) {
  const std::span<const std::uint64_t> shape = codes.shape();
  if (axis >= shape.size()) fail<FormatError>("shape {} has no axis {}", shape_text(shape), axis);
  return {std::move(scales), checked_elements(DType::U8, shape.subspan(axis)), max_size,
          checked_elements(DType::U8, shape.subspan(axis + 1))};
}

Tensor scaled(const Tensor& codes, Scaling scaling) {
  if (codes.elements() == 0) return Tensor::from_bytes(DType::F32, codes.shape(), {});
  if (scaling.block_rows == 0 || scaling.block_columns == 0 ||
      std::max(scaling.block_rows, scaling.block_columns) > max_size) {
    fail<FormatError>("impossible size: blocks of {} x {}", scaling.block_rows,
                      scaling.block_columns);
  }
  const std::uint64_t blocks = blocks_in(codes.elements() / scaling.columns, scaling.block_rows) *
                               blocks_in(scaling.columns, scaling.block_columns);
  if (info(codes.dtype()).kind != Kind::quantized) expect_numbers(codes, codes.elements(), "codes");
  expect_numbers(scaling.scales, blocks, "scales");
  if (scaling.zero_points) expect_numbers(*scaling.zero_points, blocks, "zero points");
  if (scaling.offsets) expect_numbers(*scaling.offsets, blocks, "offsets");
  if (scaling.global_scale) expect_numbers(*scaling.global_scale, 1, "global scales");
  return {DType::F32, codes.shape(), std::make_shared<Scaled>(codes, std::move(scaling))};
}

Tensor times_columns(const Tensor& matrix, const Tensor& factors) {
  return {DType::F32, matrix.shape(), std::make_shared<ColumnScaled>(matrix, factors, false)};
}

Tensor over_columns(const Tensor& matrix, const Tensor& factors) {
  return {DType::F32, matrix.shape(), std::make_shared<ColumnScaled>(matrix, factors, true)};
}

void check_rotation(Rotation rotation, const Shape& shape) {
  const std::uint64_t size = rotation.size;
  const bool exists =
      std::has_single_bit(size) && (rotation.is_sylvesters || std::countr_zero(size) % 2 == 0);
  if (!exists || size > largest_rotation || shape.empty() || shape.back() % size != 0) {
    fail<FormatError>("rotations of {} do not fit shape {}", size, shape_text(shape));
  }
}

Decoding rotated(const Decoding& weight, Rotation rotation) {
  if (rotation.size == 1) return weight;
  check_rotation(rotation, weight.values.shape());
  const auto rotate = [=](const Tensor& values) {
    return Tensor(DType::F32, values.shape(), std::make_shared<Rotated>(values, rotation));
  };
  return followed_by(weight, rotate, rotate);
}

Decoding reshaped(const Decoding& weight, const Shape& shape) {
  if (weight.values.shape() == shape) return weight;
  return followed_by(
      weight, [=](const Tensor& values) { return values.reshaped(shape); },
      [former = weight.values.shape()](const Tensor& values) { return values.reshaped(former); });
}

Tensor turned(const Tensor& matrix) {
  const Shape& shape = matrix_shape(matrix);
  return strided_view(matrix, {0, {shape[1], shape[0]}, {1, shape[1]}});
}

bool is_product_for(const Shape& weight, const Shape& up, const Shape& down) {
  return up.size() == 2 && down.size() == 2 && up[1] == down[0] && weight == Shape{up[0], down[1]};
}

Tensor plus_product(const Tensor& weight, const Tensor& up, const Tensor& down, float factor) {
  if (!is_product_for(weight.shape(), up.shape(), down.shape())) {
    fail<FormatError>("factors of {} and {} do not make shape {}", shape_text(up.shape()),
                      shape_text(down.shape()), shape_text(weight.shape()));
  }
  if (up.elements() == 0 || down.elements() == 0) return weight;
  for (const Tensor* each : {&up, &down}) expect_numbers(*each, each->elements(), "factors");
  return {DType::F32, weight.shape(), std::make_shared<PlusProduct>(weight, up, down, factor)};
}

const Shape& matrix_shape(const Tensor& tensor) {
  if (tensor.shape().size() != 2) {
    fail<FormatError>("{} is not a matrix", shape_text(tensor.shape()));
  }
  return tensor.shape();
}

void expect_numbers(const Tensor& tensor, std::uint64_t count, std::string_view what) {
  kernels::require_decodable(tensor);
  const DTypeInfo& type = info(tensor.dtype());
  if (tensor.elements() != count || type.block_elements != 1 || type.kind == Kind::complex) {
    fail<FormatError>("its {} should be {}, but are {} {}", what, counted(count, "number"),
                      type.name, shape_text(tensor.shape()));
  }
}

}  // namespace weightcast::encodings
