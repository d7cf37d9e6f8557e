#include "adapters/merge/patched.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "core/float_source.h"
#include "encodings/pass_over.h"
#include "kernels/kernels.h"
#include "kernels/numbers.h"
#include "transforms/amended.h"
#include "transforms/constant.h"
#include "transforms/rows.h"
#include "weightcast/values.h"

namespace weightcast::adapters {
namespace {

/// A rectangle of a matrix whose elements lie side by side.
struct Block {
  std::uint64_t row;
  std::uint64_t column;
  std::uint64_t rows;
  std::uint64_t columns;
  float* values;
};

/// A run of elements is part of a row, some whole rows, and part of another.
template <typename Work>
void for_blocks(std::uint64_t first, std::span<float> out, std::uint64_t width, const Work& work) {
  while (!out.empty()) {
    const std::uint64_t column = first % width;
    const std::uint64_t columns = std::min<std::uint64_t>(out.size(), width - column);
    const std::uint64_t rows = columns == width ? out.size() / width : 1;
    work(Block{first / width, column, rows, columns, out.data()});
    first += rows * columns;
    out = out.subspan(rows * columns);
  }
}

/// Adds part of one change to a run of a weight's values.
struct Adder {
  std::uint64_t first;
  std::span<float> out;
  float scale;
  FactorCache& cache;
  Workspace& workspace;

  void operator()(const Product& change) const {
    const FactorCache::Values up = cache.values_of(change.up);
    const FactorCache::Values down = cache.values_of(change.down);
    const std::uint64_t rank = change.rank();
    const std::uint64_t width = columns_of(change.down.shape());
    for_blocks(first, out, width, [&](const Block& block) {
      kernels::active_kernels().add_product({up->data() + block.row * rank, rank,
                                             down->data() + block.column, width, block.values,
                                             width, block.rows, rank, block.columns, scale});
    });
  }

  void operator()(const Hadamard& change) const {
    const Scratch<float> both(workspace, 2 * out.size());
    std::ranges::fill(both.span(), 0.0F);
    const std::span a = both.span().first(out.size());
    const std::span b = both.span().last(out.size());
    Adder{first, a, 1, cache, workspace}(change.first);
    Adder{first, b, 1, cache, workspace}(change.second);
    for (std::size_t i = 0; i < out.size(); ++i) out[i] += scale * (a[i] * b[i]);
  }

  /// `Sum` has already multiplied out both factors, so they are dense.
  void operator()(const Kronecker& change) const {
    const Tensor& outer = std::get<Dense>(change.left).values;
    const Tensor& inner = std::get<Dense>(change.right).values;
    const FactorCache::Values left = cache.values_of(outer);
    const FactorCache::Values right = cache.values_of(inner);
    const std::uint64_t across = columns_of(outer.shape());
    const std::uint64_t height = inner.shape().front();
    const std::uint64_t width = columns_of(inner.shape());
    for (std::uint64_t done = 0; done < out.size();) {
      const std::uint64_t row = (first + done) / (across * width);
      const std::uint64_t column = (first + done) % (across * width);
      const std::uint64_t count = std::min(out.size() - done, width - column % width);
      const float factor = (*left)[row / height * across + column / width];
      const float* from = right->data() + row % height * width + column % width;
      for (std::uint64_t i = 0; i < count; ++i) out[done + i] += scale * (factor * from[i]);
      done += count;
    }
  }

  void operator()(const Dense& change) const {
    const Scratch<float> values(workspace, out.size());
    kernels::read_floats(decoded(change.values), first, values.span(), workspace);
    for (std::size_t i = 0; i < out.size(); ++i) out[i] += scale * values.data()[i];
  }

  void operator()(const Replacement& change) const {
    const Scratch<float> values(workspace, out.size());
    kernels::read_floats(decoded(change.values), first, values.span(), workspace);
    for (std::size_t i = 0; i < out.size(); ++i) {
      out[i] = std::lerp(out[i], values.data()[i], scale);
    }
  }
};

class Sum final : public FloatSource {
 public:
  Sum(Tensor weight, Change change, double scale, std::shared_ptr<FactorCache> cache)
      : weight_(std::move(weight)),
        change_(std::move(change)),
        scale_(static_cast<float>(scale)),
        cache_(std::move(cache)) {
    if (auto* kronecker = std::get_if<Kronecker>(&change_)) {
      for (Kronecker::Factor* factor : {&kronecker->left, &kronecker->right}) {
        if (const auto* product = std::get_if<Product>(factor)) {
          *factor = Dense{values_of(*product)};
        }
      }
    }
  }

  void fill(std::uint64_t first, std::span<float> out, Workspace& workspace) const override {
    kernels::read_floats(weight_, first, out, workspace);
    std::visit(Adder{first, out, scale_, *cache_, workspace}, change_);
    require_finite_result(out);
  }
  std::vector<Tensor> inputs() const override { return {weight_}; }

 private:
  Tensor weight_;
  Change change_;
  float scale_;
  std::shared_ptr<FactorCache> cache_;
};

/// DoRA: rescales each row or input of `sum` to its stored length, then blends from `weight` to
/// that result by `strength`.
class Renormed final : public FloatSource {
 public:
  Renormed(Tensor weight, Tensor sum, const Magnitude& magnitude, double strength)
      : weight_(std::move(weight)),
        sum_(std::move(sum)),
        strength_(static_cast<float>(strength)),
        count_(magnitude.lengths.elements()),
        run_((magnitude.is_per_input ? columns_of(sum_.shape()) : sum_.elements()) / count_),
        ratios_(ratios_to(magnitude.lengths)) {}

  void fill(std::uint64_t first, std::span<float> out, Workspace& workspace) const override {
    const Scratch<float> ratios(workspace, count_);
    kernels::read_floats(ratios_, 0, ratios.span(), workspace);
    kernels::read_floats(sum_, first, out, workspace);
    for_each_value(first, out, [&](float& value, std::uint64_t k) { value *= ratios.data()[k]; });
    if (strength_ != 1) {
      const Scratch<float> before(workspace, out.size());
      kernels::read_floats(weight_, first, before.span(), workspace);
      for (std::size_t i = 0; i < out.size(); ++i) {
        out[i] = before.data()[i] + strength_ * (out[i] - before.data()[i]);
      }
    }
    require_finite_result(out);
  }
  std::vector<Tensor> inputs() const override { return {weight_, sum_, ratios_}; }

 private:
  /// `work` is also told which of the lengths the value counts towards.
  template <typename T, typename Work>
  void for_each_value(std::uint64_t first, std::span<T> values, const Work& work) const {
    for (std::uint64_t k = first / run_ % count_, left = run_ - first % run_; !values.empty();) {
      const std::size_t count = std::min<std::uint64_t>(left, values.size());
      for (T& value : values.first(count)) work(value, k);
      values = values.subspan(count);
      k = k + 1 == count_ ? 0 : k + 1;
      left = run_;
    }
  }

  /// The stored lengths over those of the sum, which take a first pass.
  Tensor ratios_to(const Tensor& lengths) const {
    FirstPass pass = pass_over(sum_, [this](std::uint64_t first, auto values, auto squares) {
      for_each_value(first, values, [&](double value, auto k) { squares[k] += value * value; });
    });
    pass.finish = [lengths](std::span<double> squares) {
      std::ranges::transform(squares, to_floats(lengths), squares.begin(),
                             [](double square, double length) {
                               return square == 0 ? 0 : length / std::sqrt(square);
                             });
    };
    return measured({count_}, std::move(pass));
  }

  Tensor weight_;
  Tensor sum_;
  float strength_;
  std::uint64_t count_;
  std::uint64_t run_;
  Tensor ratios_;
};

Tensor sum_of(const Tensor& weight, const Change& change, double scale,
              const std::shared_ptr<FactorCache>& cache) {
  return {DType::F32, weight.shape(), std::make_shared<Sum>(weight, change, scale, cache)};
}

/// The weight, with the patch's rows in their places.
Tensor with_tokens(const Tensor& weight, const Patch& patch) {
  const Tensor tokens = decoded(std::get<Replacement>(patch.change).values);
  std::map<std::uint64_t, std::uint64_t> by_row;
  for (std::size_t i = 0; i < patch.rows.size(); ++i) by_row[patch.rows[i]] = i;
  std::vector<Tensor> pieces;
  std::uint64_t next = 0;
  for (const auto& [row, token] : by_row) {
    if (row > next) pieces.push_back(slice_rows(weight, {next, row - next}));
    pieces.push_back(slice_rows(tokens, {token, 1}));
    next = row + 1;
  }
  if (next < rows_of(weight)) pieces.push_back(slice_rows(weight, {next, rows_of(weight) - next}));
  return join_rows(std::move(pieces));
}

/// Computes a change's values, holding its factors in memory only during each read.
class Values final : public FloatSource {
 public:
  explicit Values(Change change) : change_(std::move(change)) {}

  void fill(std::uint64_t first, std::span<float> out, Workspace& workspace) const override {
    Sum(zeros(DType::F32, shape_of(change_)), change_, 1, std::make_shared<FactorCache>())
        .fill(first, out, workspace);
  }

 private:
  Change change_;
};

}  // namespace

Tensor patched(const Tensor& weight, const Patch& patch, double strength,
               const std::shared_ptr<FactorCache>& cache) {
  if (!patch.rows.empty()) {
    const Tensor whole = with_tokens(weight, patch);
    return strength == 1 ? whole : sum_of(weight, Replacement{whole}, strength, cache);
  }
  if (!patch.magnitude) return sum_of(weight, patch.change, patch.scale * strength, cache);
  return {DType::F32, weight.shape(),
          std::make_shared<Renormed>(weight, sum_of(weight, patch.change, patch.scale, cache),
                                     *patch.magnitude, strength)};
}

Tensor values_of(const Change& change) {
  return {DType::F32, shape_of(change), std::make_shared<Values>(change)};
}

}  // namespace weightcast::adapters
