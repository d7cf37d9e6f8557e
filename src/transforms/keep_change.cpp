#include "transforms/keep_change.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/chunks.h"
#include "core/once.h"
#include "kernels/numbers.h"
#include "transforms/amended.h"

namespace weightcast {
namespace {

constexpr double bearable_loss = 0.1;

void read_difference(const Difference& difference, std::uint64_t first, std::span<float> out,
                     Workspace& workspace) {
  const Scratch<float> before(workspace, out.size());
  kernels::read_floats(difference.before, first, before.span(), workspace);
  kernels::read_floats(difference.after, first, out, workspace);
  std::ranges::transform(out, before.span(), out.begin(), std::minus());
}

class EitherRounding final : public TensorSource {
 public:
  EitherRounding(Tensor nearest, Tensor unbiased, Difference meant, Difference made_by_nearest)
      : nearest_(std::move(nearest)),
        unbiased_(std::move(unbiased)),
        meant_(std::move(meant)),
        made_by_nearest_(std::move(made_by_nearest)) {}

  void read(Range range, std::span<std::byte> out, Workspace& workspace) const override {
    const bool is_erased = is_erased_.get([&] {
      Workspace own;  // So that the sample adds nothing to the caller's loss.
      return sample_overlap(meant_, made_by_nearest_, usual_runs, own).loses(bearable_loss);
    });
    (is_erased ? unbiased_ : nearest_).read(range, out, workspace);
  }

  std::uint64_t grain() const override { return nearest_.source().grain(); }

 private:
  Tensor nearest_;
  Tensor unbiased_;
  Difference meant_;
  Difference made_by_nearest_;
  Once<bool> is_erased_;
};

}  // namespace

Tensor keeping_change(const Tensor& tensor,
                      const std::function<Tensor(const Tensor& values, Rounding)>& encode,
                      const std::function<Tensor(const Tensor& codes)>& values_of) {
  const std::optional<Amendment> amendment = amendment_of(tensor);
  if (!amendment) return encode(tensor, Rounding::nearest);
  const Difference meant{decoded(amendment->original), amendment->values};
  const Tensor nearest = encode(meant.after, Rounding::nearest);
  // Both sides are rounded, so that the type's own error cancels.
  const Difference made{values_of(encode(meant.before, Rounding::nearest)), values_of(nearest)};
  return {nearest.dtype(), nearest.shape(),
          std::make_shared<EitherRounding>(nearest, encode(meant.after, Rounding::unbiased), meant,
                                           made)};
}

void Overlap::operator+=(const Overlap& other) {
  *this = {kept + other.kept, meant + other.meant, variance + other.variance};
}

bool Overlap::loses(double share) const {
  constexpr double deviations = 4;
  return meant - kept > std::max(share * meant, deviations * std::sqrt(variance));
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
