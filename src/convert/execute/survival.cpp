#include "convert/execute/survival.h"

#include <cmath>

#include "core/place.h"
#include "io/chunk_pass.h"
#include "transforms/keep_change.h"

namespace weightcast {
namespace {

std::vector<Overlap> overlaps_in(const Plan& plan, std::uint64_t runs, const Context& context) {
  std::vector<ChunkedTensor> to_read;
  for (const PatchedTensor& tensor : plan.patched) {
    to_read.push_back({1, 1, runs * run_length, {tensor.exact, tensor.stored}, tensor.name});
  }
  return chunk_pass<Overlap>(
      "measuring", to_read, context,
      [&](std::size_t i, Range /*all*/, Workspace& workspace) {
        const PatchedTensor& tensor = plan.patched[i];
        return on_tensor(plan.input, tensor.name, [&] {
          return sample_overlap({tensor.original, tensor.exact}, {tensor.original, tensor.stored},
                                runs, workspace);
        });
      },
      plan.input);
}

Overlap total_of(const std::vector<Overlap>& overlaps) {
  Overlap total;
  for (const Overlap& overlap : overlaps) total += overlap;
  return total;
}

/// Throws if most of the change is lost. Even unbiased rounding loses a change that is too small to
/// move more than a few codes.
void require_survival(const Plan& plan, const std::vector<Overlap>& overlaps) {
  constexpr double most_lost = 0.5;
  Overlap total;
  std::vector<std::string> worn;
  for (std::size_t i = 0; i < overlaps.size(); ++i) {
    const PatchedTensor& tensor = plan.patched[i];
    // A new quantized type shrinks all weights a little, which would pass for the loss of a change
    // that enlarges them.
    const DType dtype = tensor.stored.dtype();
    const bool is_judged = info(dtype).kind != Kind::quantized || dtype == tensor.original.dtype();
    const Overlap& overlap = overlaps[i];
    total += is_judged ? overlap : Overlap{overlap.meant, overlap.meant};
    if (is_judged && overlap.loses(most_lost)) worn.push_back(tensor.name);
  }
  if (worn.empty() || !total.loses(most_lost)) return;
  fail<ValueError>(
      "only {:.0f}% of the LoRAs' change survives rounding, as in {}. The steps of the stored type "
      "are too large for it: give those tensors a wider type with --type or --rule",
      100 * total.kept / total.meant, quote_some(worn));
}

}  // namespace

std::optional<double> measure_survival(const Plan& plan, const Context& context) {
  constexpr double most_doubt = 0.02;
  if (plan.patched.empty()) return std::nullopt;
  std::vector<Overlap> overlaps = overlaps_in(plan, usual_runs, context);
  Overlap total = total_of(overlaps);
  if (std::sqrt(total.variance) > most_doubt * total.meant || total.loses(most_doubt)) {
    overlaps = overlaps_in(plan, 10 * usual_runs, context);
    total = total_of(overlaps);
  }
  if (total.meant == 0) {
    context.warn("the LoRAs change nothing; were they saved before any training?");
    return std::nullopt;
  }
  require_survival(plan, overlaps);
  return total.kept / total.meant;
}

}  // namespace weightcast
