#include "convert/execute/survival.h"

#include <cmath>

#include "core/job/first_pass.h"
#include "core/place.h"
#include "encodings/scheme.h"
#include "io/chunk_pass.h"
#include "transforms/keep_change.h"
#include "transforms/rows.h"

namespace weightcast {
namespace {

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
    const std::string_view type = tensor.stored.stored_type();
    const bool has_searched_scales =
        is_quantized(tensor.stored) && type != encodings::scaled_fp8.name;
    const bool is_judged = !has_searched_scales || type == tensor.original.stored_type();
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

Survival::Survival(const Plan& plan) : plan_(plan), overlaps_(plan.patched.size()) {
  plan_samples(usual_runs);
}

void Survival::plan_samples(std::uint64_t runs) {
  for (std::size_t i = 0; i < overlaps_.size(); ++i) {
    const PatchedTensor& tensor = plan_.patched[i];
    const auto sample = [&tensor, runs, &overlap = overlaps_[i]](auto, auto, Workspace& workspace) {
      overlap = sample_overlap({tensor.original, tensor.exact}, {tensor.original, tensor.stored},
                               runs, workspace);
    };
    samples_.insert_or_assign(tensor.name, measured({0}, {{tensor.exact, tensor.stored}, sample}));
  }
}

const Tensor* Survival::sample_of(std::string_view name) const {
  const auto found = samples_.find(name);
  return found == samples_.end() ? nullptr : &found->second;
}

Overlap Survival::take_samples(const Context& context) const {
  std::vector<ChunkedTensor> to_read;
  for (const PatchedTensor& tensor : plan_.patched) {
    to_read.push_back({1, 1, usual_runs * run_length, {samples_.at(tensor.name)}, tensor.name});
  }
  // The first passes do all the work.
  io::run(chunk_job("measuring", to_read, [](auto&&...) {}, plan_.input), context);
  Overlap total;
  for (const Overlap& overlap : overlaps_) total += overlap;
  return total;
}

std::optional<double> Survival::judge(double doubted_loss, const Context& context) {
  constexpr double most_deviation = 0.02;
  if (overlaps_.empty()) return std::nullopt;
  Overlap total = take_samples(context);
  if (std::sqrt(total.variance) > most_deviation * total.meant || total.loses(doubted_loss)) {
    plan_samples(10 * usual_runs);
    total = take_samples(context);
  }
  if (total.meant == 0) {
    context.warn("the LoRAs change nothing; were they saved before any training?");
    return std::nullopt;
  }
  require_survival(plan_, overlaps_);
  return total.kept / total.meant;
}

}  // namespace weightcast
