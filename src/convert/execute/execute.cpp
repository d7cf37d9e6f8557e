// Carries out plans: writes framing, tensors and CRCs, sums the errors, and publishes the output.

#include <array>
#include <chrono>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <tuple>

#include "convert/destination.h"
#include "convert/execute/schedule.h"
#include "convert/execute/survival.h"
#include "core/byte_order.h"
#include "core/place.h"
#include "hub/address.h"
#include "io/chunk_pass.h"
#include "io/inputs.h"
#include "io/relay.h"
#include "io/zip/checked.h"
#include "io/zip/crc.h"
#include "quantize/sampled_error.h"
#include "weightcast/convert.h"

namespace weightcast {
namespace {

/// What is known about bytes once they have been written.
struct Receipt {
  Loss loss;
  std::uint32_t crc = 0;
  std::uint64_t checked_bytes = 0;

  void operator+=(const Receipt& next) {
    loss += next.loss;
    if (next.checked_bytes > 0) crc = io::join_crcs(crc, next.crc, next.checked_bytes);
    checked_bytes += next.checked_bytes;
  }
};

/// Receipts by plan, tensor and the start of their stretch, which is the order to add them in.
struct Receipts : std::map<std::tuple<std::size_t, std::size_t, std::uint64_t>, Receipt> {
  void operator+=(const Receipts& next) {
    for (const auto& [key, receipt] : next) (*this)[key] += receipt;
  }
};

/// Fills the files of some plans, which appear only when they are published.
class PlanWriter {
 public:
  PlanWriter(std::span<const Plan> plans, const std::deque<Survival>& survivals,
             const Context& context)
      : plans_(plans),
        survivals_(survivals),
        context_(context),
        output_(destination_of(plans, true)) {
    for (const Plan& plan : plans) first_files_.push_back(first_files_.back() + plan.files.size());
  }

  /// Returns the loss of each of the plan's tensors, for each plan.
  std::vector<std::vector<Loss>> write() {
    std::vector<std::vector<Receipt>> receipts;
    for (std::size_t plan = 0; plan < plans_.size(); ++plan) {
      write_pieces(plan);
      receipts.emplace_back(plans_[plan].tensors.size());
    }
    for (const auto& [key, receipt] : write_weights()) {
      receipts[std::get<0>(key)][std::get<1>(key)] += receipt;
    }
    std::vector<std::vector<Loss>> losses(plans_.size());
    for (std::size_t plan = 0; plan < plans_.size(); ++plan) {
      for (std::size_t i = 0; i < receipts[plan].size(); ++i) {
        write_crc(plan, plans_[plan].tensors[i], receipts[plan][i]);
        losses[plan].push_back(receipts[plan][i].loss);
      }
    }
    return losses;
  }

  void publish() {
    output_.sync();
    context_.throw_if_cancelled();
    output_.publish();
  }

 private:
  io::StagedFile& file(std::size_t plan, std::size_t index) {
    return output_.file(first_files_[plan] + index);
  }

  const PlannedTensor& planned(const Outlet& outlet) const {
    return plans_[outlet.plan].tensors[outlet.tensor];
  }

  std::string_view name_of(const Stretch& stretch) const {
    return planned(stretch.outlets.front()).name;
  }

  void write_pieces(std::size_t plan) {
    Workspace workspace;
    for (std::size_t i = 0; i < plans_[plan].files.size(); ++i) {
      for (const Piece& piece : plans_[plan].files[i].pieces) {
        for (const Range range : chunks_of(piece.bytes)) {
          context_.throw_if_cancelled();
          const Scratch<std::byte> buffer(workspace, range.count);
          piece.bytes.read(range, buffer.span(), workspace);
          file(plan, i).write(piece.offset + range.first, buffer.span());
        }
      }
    }
  }

  /// The progress counts the input once, by the first plan.
  ChunkedTensor in_bands(const ScheduledWeight& scheduled) const {
    ChunkedTensor bands{scheduled.weight.elements(), scheduled.band_length(), 0};
    bands.name = name_of(scheduled.stretches.front());
    for (const Stretch& stretch : scheduled.stretches) {
      for (const Outlet& outlet : stretch.outlets) {
        bands.reads.push_back(planned(outlet).tensor);
        if (const Tensor* sample = survivals_[outlet.plan].sample_of(planned(outlet).name)) {
          bands.reads.push_back(*sample);
        }
        if (outlet.plan == 0 && stretch.range.first == 0) {
          bands.bytes += planned(outlet).source_bytes;
        }
      }
    }
    return bands;
  }

  Receipts write_weights() {
    const std::vector<ScheduledWeight> weights = schedule(plans_);
    std::vector<ChunkedTensor> to_read;
    for (const ScheduledWeight& weight : weights) to_read.push_back(in_bands(weight));
    const auto write = [&](std::size_t i, Range band, Workspace& workspace) {
      return write_band(weights[i], band, workspace);
    };
    Receipts all;
    for (Receipts& some : chunk_pass<Receipts>("converting", to_read, context_, write, input())) {
      all.merge(some);
    }
    return all;
  }

  Receipts write_band(const ScheduledWeight& scheduled, Range band, Workspace& workspace) {
    const auto has_values = [&](const Stretch& stretch) { return stretch.within(band).count > 0; };
    std::optional<KeptBand> kept;
    if (std::ranges::count_if(scheduled.stretches, has_values) > 1) {
      on_tensor(input(), name_of(scheduled.stretches.front()),
                [&] { kept.emplace(scheduled.weight, band, workspace); });
    }
    Receipts receipts;
    for (const Stretch& stretch : scheduled.stretches) {
      if (!has_values(stretch)) continue;
      workspace.loss = {};
      const EncodedBand encoded = on_tensor(input(), name_of(stretch), [&] {
        return stretch.encode(stretch.within(band), workspace);
      });
      for (const Outlet& outlet : stretch.outlets) {
        Receipt& receipt = receipts[{outlet.plan, outlet.tensor, stretch.range.first}];
        receipt = write_bytes(outlet, encoded.offsets[outlet.part], encoded.parts[outlet.part]);
        if (outlet.part == 0) receipt.loss = workspace.loss;
      }
    }
    return receipts;
  }

  Receipt write_bytes(const Outlet& outlet, std::uint64_t offset,
                      std::span<const std::byte> bytes) {
    const PlannedTensor& tensor = planned(outlet);
    file(outlet.plan, tensor.file).write(tensor.place.offset + offset, bytes);
    if (tensor.place.crc_offsets.empty()) return {};
    return {{}, io::continue_crc(0, bytes), bytes.size()};
  }

  void write_crc(std::size_t plan, const PlannedTensor& tensor, const Receipt& receipt) {
    for (const std::uint64_t offset : tensor.place.crc_offsets) {
      std::array<std::byte, 4> bytes{};
      store(io::join_crcs(tensor.place.crc_start, receipt.crc, receipt.checked_bytes),
            bytes.data());
      file(plan, tensor.file).write(offset, bytes);
    }
  }

  const std::filesystem::path& input() const { return plans_.front().input; }

  std::span<const Plan> plans_;
  const std::deque<Survival>& survivals_;
  const Context& context_;
  io::Output output_;
  /// Where each plan's files start among those of the output.
  std::vector<std::size_t> first_files_{0};
};

void require_one_folder(std::span<const Plan> plans) {
  std::set<std::filesystem::path> outputs;
  for (const Plan& plan : plans) {
    if (plans.size() > 1 &&
        (plan.folder || plan.output.parent_path() != plans[0].output.parent_path() ||
         !outputs.insert(plan.output).second)) {
      fail<UsageError>(
          "outputs that are written together must be different files in one folder, unlike {}",
          path_label(plan.output));
    }
  }
}

void warn_of_losses(const Plan& plan, const Summary& summary, const Context& context) {
  std::vector<std::string> clamped;
  std::vector<std::string> underflowed;
  for (std::size_t i = 0; i < summary.losses.size(); ++i) {
    const PlannedTensor& planned = plan.tensors[i];
    if (summary.losses[i].clamped > 0) {
      clamped.push_back(planned.name);
    } else if (info(planned.tensor.dtype()).kind == Kind::floating &&
               summary.losses[i].relative_error() > most_rounding_error) {
      underflowed.push_back(planned.name);
    }
  }
  if (!clamped.empty()) {
    context.warn(fmt::format("clamped {} in {}", counted(summary.total.clamped, "value"),
                             quote_some(clamped)));
  }
  if (!underflowed.empty()) {
    context.warn("underflow: the values of " + quote_some(underflowed) +
                 " are too small for their new type; bf16 or fp8_scaled would keep them");
  }
}

}  // namespace

std::vector<Summary> execute(std::span<const Plan> plans, const Context& context) {
  if (plans.empty()) return {};
  require_one_folder(plans);
  const auto start = std::chrono::steady_clock::now();
  // A side file may have to be downloaded, and the output may have to wait for another job.
  const io::AmbientContext ambient(context);
  const io::JobInputs inputs;
  io::DeferredChecks crcs;
  std::vector<Summary> summaries(plans.size());
  std::deque<Survival> survivals(plans.begin(), plans.end());
  const auto judge_survival = [&](double doubted_loss) {
    for (std::size_t i = 0; i < plans.size(); ++i) {
      summaries[i].survived = survivals[i].judge(doubted_loss, context);
    }
  };
  // One local plan is judged first, so that it fails early. Others are sampled as they are written,
  // and again only if they are near failing, since each round is another pass over the input.
  const bool is_judged_first = plans.size() == 1 && !hub::has_scheme(path_text(plans[0].input));
  if (is_judged_first) judge_survival(0.02);
  PlanWriter writer(plans, survivals, context);
  std::vector<std::vector<Loss>> losses = writer.write();
  if (!is_judged_first) judge_survival(0.25);
  crcs.finish(context);
  for (std::size_t i = 0; i < plans.size(); ++i) {
    summaries[i].losses = std::move(losses[i]);
    for (const Loss& loss : summaries[i].losses) summaries[i].total += loss;
    warn_of_losses(plans[i], summaries[i], context);
  }
  writer.publish();
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  for (Summary& summary : summaries) summary.seconds = taken.count();
  return summaries;
}

Summary execute(const Plan& plan, const Context& context) {
  return execute({&plan, 1}, context).front();
}

Summary convert(const Model& model, const std::filesystem::path& output,
                const ConvertOptions& options, const Context& context) {
  const io::JobInputs inputs;
  return execute(plan(model, output, options, context), context);
}

}  // namespace weightcast
