#include "transforms/rows.h"

#include <algorithm>
#include <set>
#include <utility>

#include "core/derived_tensors.h"
#include "core/fail.h"
#include "core/text/text.h"
#include "encodings/arithmetic.h"
#include "transforms/amended.h"
#include "weightcast/values.h"

namespace weightcast {
namespace {

using RowMap = std::function<std::uint64_t(std::uint64_t)>;

/// Takes the original in runs of `run` elements, which fill whole blocks.
class Gather final : public TensorSource {
 public:
  Gather(Tensor original, std::uint64_t run, RowMap start_of)
      : original_(std::move(original)), run_(run), start_of_(std::move(start_of)) {}

  void read(Range range, std::span<std::byte> out, Workspace& workspace) const override {
    while (range.count > 0) {
      const std::uint64_t within = range.first % run_;
      const std::uint64_t count = std::min(range.count, run_ - within);
      original_.read({start_of_(range.first / run_) + within, count}, out, workspace);
      out = out.subspan(byte_size(original_.dtype(), count));
      range = {range.first + count, range.count - count};
    }
  }

  Element made_from(std::uint64_t index) const override {
    return {&original_, start_of_(index / run_) + index % run_};
  }
  std::vector<Tensor> inputs() const override { return {original_}; }
  std::string_view obstacle() const override { return original_.source().obstacle(); }

 private:
  Tensor original_;
  std::uint64_t run_;
  RowMap start_of_;
};

std::uint64_t row_length(const Tensor& tensor) {
  return tensor.elements() / std::max<std::uint64_t>(rows_of(tensor), 1);
}

bool keeps_its_form(const Tensor& tensor) {
  return tensor.encoding() == nullptr &&
         row_length(tensor) % info(tensor.dtype()).block_elements == 0;
}

Tensor as_floats(const Tensor& tensor) {
  return tensor.dtype() == DType::F32 ? tensor : recode(tensor, DType::F32);
}

Tensor without_a_form(const Tensor& values, std::string_view former) {
  constexpr std::string_view prefix = "rearranged ";
  return encodings::encoded(
      values, {.name = fmt::format("{}{}", former.starts_with(prefix) ? "" : prefix, former),
               .parts = {{"weight", values}},
               .portable = false});
}

Tensor gathered(const Tensor& tensor, std::uint64_t rows, std::uint64_t run, RowMap start_of) {
  if (const auto amendment = amendment_of(tensor)) {
    return amended(gathered(amendment->original, rows, run, start_of),
                   gathered(amendment->values, rows, run, start_of));
  }
  Shape shape = tensor.shape();
  shape[0] = rows;
  const Tensor source = keeps_its_form(tensor) ? tensor : as_floats(tensor);
  const Tensor result(source.dtype(), shape,
                      std::make_shared<Gather>(source, run, std::move(start_of)));
  // A vector is small enough to stay in F32, so it need not be given a type.
  return keeps_its_form(tensor) || shape.size() == 1 ? result
                                                     : without_a_form(result, tensor.stored_type());
}

}  // namespace

std::uint64_t rows_of(const Tensor& tensor) {
  if (tensor.shape().empty()) fail<FormatError>("it is a scalar, where rows are expected");
  return tensor.shape().front();
}

Tensor slice_rows(const Tensor& tensor, Range rows) {
  if (rows.first > rows_of(tensor) || rows.count > rows_of(tensor) - rows.first) {
    fail<FormatError>("{} has too few rows", shape_text(tensor.shape()));
  }
  if (rows.count == rows_of(tensor)) return tensor;
  const std::uint64_t start = rows.first * row_length(tensor);
  return gathered(tensor, rows.count, rows.count * row_length(tensor),
                  [start](std::uint64_t /*run*/) { return start; });
}

Tensor permute_rows(const Tensor& tensor, RowMap source_of) {
  const std::uint64_t length = row_length(tensor);
  return gathered(tensor, rows_of(tensor), length,
                  [length, source_of = std::move(source_of)](std::uint64_t row) {
                    return source_of(row) * length;
                  });
}

Tensor join_rows(std::vector<Tensor> pieces) {
  if (pieces.size() == 1) return pieces.front();
  if (std::ranges::any_of(pieces,
                          [](const Tensor& piece) { return amendment_of(piece).has_value(); })) {
    std::vector<Tensor> values;
    for (Tensor& piece : pieces) {
      values.push_back(decoded(piece));
      if (const auto amendment = amendment_of(piece)) piece = amendment->original;
    }
    return amended(join_rows(std::move(pieces)), join_rows(std::move(values)));
  }
  Shape shape = pieces.front().shape();
  std::set<std::string> types;
  std::uint64_t rows = 0;
  for (const Tensor& piece : pieces) {
    require_readable(piece);
    rows += rows_of(piece);
    types.emplace(piece.stored_type());
    if (!std::ranges::equal(std::span(shape).subspan(1), std::span(piece.shape()).subspan(1))) {
      fail<FormatError>("rows of {} and of {} cannot be joined", shape_text(shape),
                        shape_text(piece.shape()));
    }
  }
  shape[0] = rows;
  const auto is_encoded = [](const Tensor& piece) { return piece.encoding() != nullptr; };
  if (types.size() == 1 && std::ranges::none_of(pieces, is_encoded)) {
    return concatenated(std::move(pieces), shape);
  }
  const bool was_packed = shape.size() > 1 && std::ranges::any_of(pieces, is_quantized);
  std::ranges::transform(pieces, pieces.begin(), as_floats);
  const Tensor values = concatenated(std::move(pieces), shape);
  return was_packed ? without_a_form(values, fmt::to_string(fmt::join(types, "+"))) : values;
}

bool is_quantized(const Tensor& tensor) {
  return tensor.encoding() != nullptr || info(tensor.dtype()).kind == Kind::quantized;
}

bool needs_a_type(const Tensor& tensor) {
  return tensor.encoding() != nullptr && !tensor.encoding()->portable;
}

}  // namespace weightcast
