#include "transforms/keep_change.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/chunks.h"
#include "core/job/first_pass.h"
#include "kernels/numbers.h"
#include "transforms/amended.h"
#include "transforms/constant.h"

namespace weightcast {
namespace {

constexpr double bearable_miss = 0.05;

void read_difference(const Difference& difference, std::uint64_t first, std::span<float> out,
                     Workspace& workspace) {
  const Scratch<float> before(workspace, out.size());
  kernels::read_floats(difference.before, first, before.span(), workspace);
  kernels::read_floats(difference.after, first, out, workspace);
  std::ranges::transform(out, before.span(), out.begin(), std::minus());
}

class EitherRounding final : public TensorSource {
 public:
  EitherRounding(Tensor nearest, Tensor unbiased, Tensor choice)
      : nearest_(std::move(nearest)), unbiased_(std::move(unbiased)), choice_(std::move(choice)) {}

  void read(Range range, std::span<std::byte> out, Workspace& workspace) const override {
    const bool is_nearest = rounding_in(choice_, workspace) == Rounding::nearest;
    (is_nearest ? nearest_ : unbiased_).read(range, out, workspace);
  }

  Element made_from(std::uint64_t index) const override { return {&nearest_, index}; }
  std::vector<Tensor> inputs() const override { return {nearest_, unbiased_, choice_}; }

 private:
  Tensor nearest_;
  Tensor unbiased_;
  Tensor choice_;
};

}  // namespace

Tensor choose_rounding(const Tensor& tensor,
                       const std::function<Tensor(const Tensor& values)>& round_trip) {
  const std::optional<Amendment> amendment = amendment_of(tensor);
  if (!amendment) return zeros(DType::F32, {});
  const Difference meant{decoded(amendment->original), amendment->values};
  // Both sides are rounded, so that the type's own error cancels.
  const Difference made{round_trip(meant.before), round_trip(meant.after)};
  const auto sample = [=](std::size_t /*step*/, std::span<double> is_missed, Workspace& workspace) {
    is_missed[0] = sample_overlap(meant, made, usual_runs, workspace).misses(bearable_miss) ? 1 : 0;
  };
  return measured({}, {{meant.before, meant.after, made.before, made.after}, sample});
}

Tensor keeping_change(const Tensor& tensor,
                      const std::function<Tensor(const Tensor& values, Rounding)>& encode) {
  const std::optional<Amendment> amendment = amendment_of(tensor);
  if (!amendment) return encode(tensor, Rounding::nearest);
  const Tensor nearest = encode(amendment->values, Rounding::nearest);
  const Tensor choice = choose_rounding(
      tensor, [&](const Tensor& values) { return encode(values, Rounding::nearest); });
  return {nearest.dtype(), nearest.shape(),
          std::make_shared<EitherRounding>(nearest, encode(amendment->values, Rounding::unbiased),
                                           choice)};
}

void Overlap::operator+=(const Overlap& other) {
  *this = {kept + other.kept, meant + other.meant, variance + other.variance};
}

bool Overlap::loses(double share) const {
  constexpr double deviations = 4;
  return meant - kept > std::max(share * meant, deviations * std::sqrt(variance));
}

bool Overlap::misses(double share) const {
  return Overlap{meant - std::abs(meant - kept), meant, variance}.loses(share);
}

Overlap sample_overlap(const Difference& meant, const Difference& made, std::uint64_t runs,
                       Workspace& workspace) {
  const std::uint64_t elements = meant.after.elements();
  const std::uint64_t step = std::max(run_length, round_up(elements / runs, common_block));
  Overlap sum;
  std::uint64_t sampled = 0;
  for (const Range stretch : cut(elements, step)) {
    const std::uint64_t count = std::min(stretch.count, run_length);
    const Scratch<float> wanted(workspace, count);
    const Scratch<float> found(workspace, count);
    read_difference(meant, stretch.first, wanted.span(), workspace);
    read_difference(made, stretch.first, found.span(), workspace);
    for (std::size_t i = 0; i < count; ++i) {
      const double change = wanted.data()[i];
      const double lost = (change - found.data()[i]) * change;
      sum += {found.data()[i] * change, change * change, lost * lost};
    }
    sampled += count;
  }
  if (sampled == 0) return sum;
  const double weight = static_cast<double>(elements) / static_cast<double>(sampled);
  return {sum.kept * weight, sum.meant * weight, sum.variance * weight * weight};
}

}  // namespace weightcast
