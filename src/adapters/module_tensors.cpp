#include "adapters/module_tensors.h"

#include "adapters/factors.h"
#include "core/fail.h"
#include "core/text/text.h"
#include "transforms/rows.h"
#include "transforms/transpose.h"
#include "weightcast/values.h"

namespace weightcast::adapters {
namespace {

using enum Piece;

bool is_matrix(const Tensor& tensor) {
  return tensor.shape().size() >= 2 && tensor.shape()[0] * tensor.shape()[1] == tensor.elements();
}

[[noreturn]] void fail_factors(const Tensor& a, const Tensor& b) {
  const bool would_fit_turned = is_matrix(a) && is_matrix(b) && a.shape()[0] == b.shape()[1];
  fail<FormatError>("its factors {} and {} do not multiply{}", shape_text(a.shape()),
                    shape_text(b.shape()),
                    would_fit_turned ? "; if Paddle wrote the file, pass --paddle-layout" : "");
}

Product product_of(const Tensor& left, const Tensor& right) {
  if (!is_matrix(left) || right.shape().size() < 2 || left.shape()[1] != right.shape()[0]) {
    fail_factors(left, right);
  }
  return {as_matrix(left), right};
}

/// A core [r, r, kernel...] and a matrix [r, in] make a convolution [r, in, kernel...].
Tensor with_core(const Tensor& core, const Tensor& matrix) {
  if (core.shape().size() < 2 || !is_matrix(matrix) || core.shape()[1] != matrix.shape()[0]) {
    fail_factors(core, matrix);
  }
  const std::uint64_t inner = matrix.shape()[0];
  const std::uint64_t inputs = matrix.shape()[1];
  const std::uint64_t kernel = columns_of(core.shape()) / inner;
  Shape shape = core.shape();
  shape[1] = inputs;
  check_is_small(shape);
  return computed(shape, {core, matrix}, [=](const Inputs& in, std::uint64_t i, std::uint64_t at) {
    double sum = 0;
    for (std::uint64_t j = 0; j < inner; ++j) {
      sum +=
          double{in[0][(i * inner + j) * kernel + at % kernel]} * in[1][j * inputs + at / kernel];
    }
    return static_cast<float>(sum);
  });
}

Product with_diagonal(const Product& product, const Tensor& values) {
  const std::uint64_t rank = product.rank();
  if (values.elements() != rank) fail_factors(product.up, values);
  return {computed(product.up.shape(), {product.up, values},
                   [=](const Inputs& in, std::uint64_t row, std::uint64_t k) {
                     return in[0][row * rank + k] * in[1][k];
                   }),
          product.down};
}

}  // namespace

void ModuleTensors::add(Piece piece, const Tensor& tensor) {
  const Kind kind = info(tensor.dtype()).kind;
  const bool is_number = piece == alpha || piece == redundant;
  if (tensor.elements() == 0 || (!is_number && kind != Kind::floating && kind != Kind::quantized)) {
    fail<FormatError>("{} {} cannot be part of an adapter", name_of(tensor.dtype()),
                      shape_text(tensor.shape()));
  }
  if (!tensors_.emplace(piece, is_quantized(tensor) ? recode(tensor, DType::F32) : tensor).second) {
    fail<FormatError>("its module has this tensor twice, under different names");
  }
}

std::optional<Tensor> ModuleTensors::take(Piece piece) {
  auto node = tensors_.extract(piece);
  return node ? std::optional(node.mapped()) : std::nullopt;
}

Tensor ModuleTensors::need(Piece piece) {
  std::optional<Tensor> tensor = take(piece);
  if (!tensor) fail<FormatError>("one of its factors is missing");
  return *tensor;
}

/// Beside a core, LoHa and LoKr keep the first factor as [rank, out].
Product ModuleTensors::take_product(Piece first, Piece second, std::optional<Piece> core) {
  const Tensor left = need(first);
  const Tensor right = need(second);
  if (!core || !has(*core)) return product_of(left, right);
  if (!is_matrix(left)) fail_factors(left, right);
  return product_of(core == mid ? left : transposed(as_matrix(left)),
                    with_core(need(*core), right));
}

Kronecker::Factor ModuleTensors::take_factor(Piece whole, Piece first, Piece second,
                                             std::optional<Piece> core) {
  if (!has(whole)) return take_product(first, second, core);
  const Tensor values = need(whole);
  if (values.shape().size() < 2) fail<FormatError>("a factor of it is not a matrix");
  return Dense{values};
}

std::optional<Change> ModuleTensors::take_factors() {
  if (has(down) || has(up)) {
    const Product product = take_product(up, down, mid);
    const std::optional<Tensor> values = take(diagonal);
    return values ? with_diagonal(product, *values) : product;
  }
  if (has(embedding_down) || has(embedding_up)) {
    return turned(take_product(embedding_up, embedding_down, std::nullopt));
  }
  if (has(hada_1a)) {
    Hadamard change{take_product(hada_1a, hada_1b, hada_t1),
                    take_product(hada_2a, hada_2b, hada_t2)};
    if (shape_of(change.first) != shape_of(change.second)) {
      fail<FormatError>("its two products have different shapes");
    }
    return change;
  }
  if (!has(lokr_1) && !has(lokr_1a)) return std::nullopt;
  Kronecker change{take_factor(lokr_1, lokr_1a, lokr_1b, std::nullopt),
                   take_factor(lokr_2, lokr_2a, lokr_2b, lokr_t2)};
  const Shape left = shape_of(as_change(change.left));
  if (columns_of(left) != left[1]) fail<FormatError>("its first factor is not a matrix");
  return change;
}

/// [1, C, 1, 1] is along the outputs for PEFT, and along the inputs for LyCORIS.
std::optional<Magnitude> ModuleTensors::take_magnitude(const Shape& weight, bool is_embedding) {
  std::optional<Tensor> stored = take(has(bare_magnitude) ? bare_magnitude : peft_magnitude);
  const bool is_pefts = stored.has_value();
  if (!is_pefts) stored = take(lycoris_magnitude);
  if (!stored) return std::nullopt;
  const std::uint64_t count = stored->elements();
  const bool is_per_input =
      is_pefts ? is_embedding : stored->shape().size() > 1 && stored->shape()[0] != weight[0];
  // LoHa and LoKr may have the kernel among their columns.
  if (is_per_input ? columns_of(weight) % count != 0 : count != weight[0]) {
    fail<FormatError>("its magnitude {} does not fit a weight of {}", shape_text(stored->shape()),
                      shape_text(weight));
  }
  return Magnitude{stored->reshaped({count}), is_per_input};
}

}  // namespace weightcast::adapters
