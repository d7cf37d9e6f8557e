#include "operations/survival.h"

#include <cmath>

#include "kernels/numbers.h"
#include "operations/chunk_pass.h"
#include "operations/place.h"

namespace weightcast {
namespace {

constexpr std::uint64_t runs_per_tensor = 12;
constexpr std::uint64_t run_length = 2048;

/// The inner product of the change that was stored with the one that was meant, and the square of
/// the latter.
struct Overlap {
  double kept = 0;
  double meant = 0;

  void operator+=(const Overlap& other) { *this = {kept + other.kept, meant + other.meant}; }
};

Overlap overlap_in(const PatchedTensor& tensor, Range range, Workspace& workspace) {
  const Scratch<float> values(workspace, 3 * range.count);
  float* next = values.data();
  for (const Tensor* each : {&tensor.original, &tensor.exact, &tensor.stored}) {
    kernels::read_floats(*each, range.first, {next, range.count}, workspace);
    next += range.count;
  }
  Overlap overlap;
  for (std::size_t i = 0; i < range.count; ++i) {
    const double before = values.data()[i];
    const double meant = values.data()[range.count + i] - before;
    overlap += {(values.data()[2 * range.count + i] - before) * meant, meant * meant};
  }
  return overlap;
}

/// Runs spread evenly over the tensor, weighted to stand for all of it.
Overlap sample(const PatchedTensor& tensor, Workspace& workspace) {
  const std::uint64_t elements = tensor.exact.elements();
  const std::uint64_t step =
      std::max(run_length, round_up(elements / runs_per_tensor, common_block));
  Overlap overlap;
  std::uint64_t sampled = 0;
  for (const Range stretch : cut(elements, step)) {
    overlap += overlap_in(tensor, {stretch.first, std::min(stretch.count, run_length)}, workspace);
    sampled += std::min(stretch.count, run_length);
  }
  const double weight = static_cast<double>(elements) / static_cast<double>(sampled);
  return {overlap.kept * weight, overlap.meant * weight};
}

}  // namespace

std::optional<double> measure_survival(const Plan& plan, const Context& context) {
  constexpr double least_share = 0.9;
  if (plan.patched.empty()) return std::nullopt;
  const std::vector<Subject> subjects(plan.patched.size(), {1, 1, runs_per_tensor * run_length});
  Overlap total;
  std::vector<std::string> worn;
  const auto overlaps = chunk_pass<Overlap>(
      "measuring", subjects, context, [&](std::size_t i, Range /*all*/, Workspace& workspace) {
        return on_tensor(plan.input, plan.patched[i].name,
                         [&] { return sample(plan.patched[i], workspace); });
      });
  for (std::size_t i = 0; i < overlaps.size(); ++i) {
    if (!std::isfinite(overlaps[i].meant)) {
      on_tensor(plan.input, plan.patched[i].name, [] {
        fail<ValueError>(
            "it holds NaN or infinity once merged; verify shows whether the model or a LoRA does");
      });
    }
    total += overlaps[i];
    if (overlaps[i].kept < least_share * overlaps[i].meant) worn.push_back(plan.patched[i].name);
  }
  if (total.meant == 0) {
    context.warn("the LoRAs change nothing; were they saved before any training?");
    return std::nullopt;
  }
  const double share = total.kept / total.meant;
  if (share < least_share) {
    context.warn(fmt::format(
        "only {:.0f}% of the LoRAs' change survives rounding, as in {}. The steps of the stored "
        "type are larger than the change: give those tensors a wider type with --type or --rule, "
        "or merge into the full-precision model and quantize in the same command",
        100 * share, quote_some(worn)));
  }
  return share;
}

}  // namespace weightcast
