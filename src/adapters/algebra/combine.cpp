#include "adapters/algebra/combine.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>

#include "adapters/factors.h"
#include "adapters/merge/patched.h"
#include "core/fail.h"
#include "core/text/text.h"
#include "transforms/constant.h"
#include "transforms/rows.h"

namespace weightcast::adapters {
namespace {

Tensor total_of(std::span<const Patch> patches) {
  Tensor total = zeros(DType::F32, shape_of(patches.front().change));
  const auto cache = std::make_shared<FactorCache>();
  for (const Patch& patch : patches) total = patched(total, patch, 1, cache);
  return total;
}

void check_summable(std::span<const Patch> patches) {
  const Shape first = shape_of(patches.front().change);
  for (const Patch& patch : patches) {
    if (!patch.is_sum()) {
      fail<UnsupportedError>(
          "{} depends on the base, so it cannot be added to another patch; merge them into the "
          "base, and take the result out with lora extract",
          patch.magnitude ? "DoRA" : "a replacement");
    }
    const Shape shape = shape_of(patch.change);
    if (columns_of(shape) != columns_of(first) || shape.empty() != first.empty() ||
        (!shape.empty() && shape.front() != first.front())) {
      fail<UsageError>(
          "one adapter is for a weight of {} and another for one of {}; are they for the same "
          "model?",
          shape_text(first), shape_text(shape));
    }
  }
}

}  // namespace

Product folded(const Product& product, double scale) {
  const double half = scale == 0 ? 1 : std::exp2(std::round(std::log2(std::abs(scale)) / 2));
  return {times(product.up, scale / half), times(product.down, half)};
}

Patch sum_of(std::span<const Patch> patches) {
  Patch sum = patches.front();
  if (patches.size() == 1) return sum;
  check_summable(patches);
  const auto is_dense = [](const Patch& patch) {
    return std::holds_alternative<Dense>(patch.change);
  };
  if (std::ranges::any_of(patches, is_dense)) {
    sum.change = Dense{total_of(patches)};
    sum.scale = 1;
    return sum;
  }
  // If all patches have one scale, the sum keeps it and no factor needs rescaling.
  const bool share_scale =
      std::ranges::all_of(patches, [&](const Patch& patch) { return patch.scale == sum.scale; });
  Shape shape;
  std::vector<Tensor> downs;
  std::vector<Tensor> ups;
  for (const Patch& patch : patches) {
    const Product product = folded(as_product(patch.change), share_scale ? 1 : patch.scale);
    if (product.down.shape().size() > shape.size()) shape = product.down.shape();
    const Tensor down = as_matrix(product.down);
    // The pieces of a pair that was split still share their first factor.
    if (!downs.empty() && have_same_values(downs.back(), down)) {
      ups.back() =
          computed(product.up.shape(), {ups.back(), product.up},
                   [rank = product.rank()](const Inputs& in, std::uint64_t row, std::uint64_t k) {
                     return in[0][row * rank + k] + in[1][row * rank + k];
                   });
    } else {
      downs.push_back(down);
      ups.push_back(product.up);
    }
  }
  const Tensor down = join_rows(downs);
  shape.front() = rows_of(down);
  sum.change = Product{join_columns(ups), down.reshaped(shape)};
  sum.scale = share_scale ? sum.scale : 1;
  sum.has_its_axes = std::ranges::any_of(patches, &Patch::has_its_axes);
  return sum;
}

std::vector<Patch> summed_by_tensor(std::vector<Patch> patches) {
  std::map<std::tuple<Owner, std::string, bool, std::optional<Side>>, std::size_t> places;
  std::vector<std::vector<Patch>> groups;
  for (Patch& patch : patches) {
    const auto [place, is_new] = places.try_emplace(
        {patch.owner, flattened(patch.module), patch.is_bias, patch.side}, groups.size());
    const bool follows_replacement =
        !is_new && std::holds_alternative<Replacement>(groups[place->second].front().change) &&
        !std::holds_alternative<Replacement>(patch.change);
    if (follows_replacement) place->second = groups.size();
    if (is_new || follows_replacement) groups.emplace_back();
    groups[place->second].push_back(std::move(patch));
  }
  std::vector<Patch> sums;
  for (std::vector<Patch>& group : groups) {
    // The sum takes the first patch's name, and a dotted name says more than a flattened one.
    std::ranges::stable_sort(group, {}, &Patch::is_flat);
    sums.push_back(located("module " + quote(group.front().label), [&] { return sum_of(group); }));
  }
  return sums;
}

}  // namespace weightcast::adapters
