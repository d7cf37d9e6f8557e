// Carries out a plan: writes framing, tensors and CRCs, sums the errors, and publishes the output.

#include <array>
#include <chrono>

#include "convert/destination.h"
#include "convert/survival.h"
#include "core/byte_order.h"
#include "core/place.h"
#include "io/chunk_pass.h"
#include "io/inputs.h"
#include "io/relay.h"
#include "io/zip/checked.h"
#include "io/zip/crc.h"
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

void write_pieces(const Plan& plan, io::Output& output, const Context& context) {
  Workspace workspace;
  for (std::size_t file = 0; file < plan.files.size(); ++file) {
    for (const Piece& piece : plan.files[file].pieces) {
      for (const Range range : chunks_of(piece.bytes)) {
        context.throw_if_cancelled();
        const Scratch<std::byte> buffer(workspace, range.count);
        piece.bytes.read(range, buffer.span(), workspace);
        output.file(file).write(piece.offset + range.first, buffer.span());
      }
    }
  }
}

std::vector<Receipt> write_tensors(const Plan& plan, io::Output& output, const Context& context) {
  std::vector<ChunkedTensor> to_read;
  for (const PlannedTensor& planned : plan.tensors) {
    to_read.push_back({planned.place.shared ? 0 : planned.tensor.elements(),
                       chunk_length(planned.tensor), planned.source_bytes});
  }
  return chunk_pass<Receipt>(
      "converting", to_read, context, [&](std::size_t i, Range range, Workspace& workspace) {
        const PlannedTensor& planned = plan.tensors[i];
        const DType dtype = planned.tensor.dtype();
        const Scratch<std::byte> buffer(workspace, byte_size(dtype, range.count));
        workspace.loss = {};
        on_tensor(plan.input, planned.name,
                  [&] { planned.tensor.read(range, buffer.span(), workspace); });
        output.file(planned.file)
            .write(planned.place.offset + byte_size(dtype, range.first), buffer.span());
        if (planned.place.crc_offsets.empty()) return Receipt{workspace.loss};
        return Receipt{workspace.loss, io::continue_crc(0, buffer.span()), buffer.span().size()};
      });
}

void write_crc(const PlannedTensor& planned, const Receipt& receipt, io::Output& output) {
  for (const std::uint64_t offset : planned.place.crc_offsets) {
    std::array<std::byte, 4> bytes{};
    store(io::join_crcs(planned.place.crc_start, receipt.crc, receipt.checked_bytes), bytes.data());
    output.file(planned.file).write(offset, bytes);
  }
}

void warn_of_losses(const Plan& plan, const Summary& summary, const Context& context) {
  // Rounding alone costs at most an eighth, in the coarsest type.
  constexpr double underflow_error = 0.125;
  std::vector<std::string> clamped;
  std::vector<std::string> underflowed;
  for (std::size_t i = 0; i < summary.losses.size(); ++i) {
    const PlannedTensor& planned = plan.tensors[i];
    if (summary.losses[i].clamped > 0) {
      clamped.push_back(planned.name);
    } else if (info(planned.tensor.dtype()).kind == Kind::floating &&
               summary.losses[i].relative_error() > underflow_error) {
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

Summary execute(const Plan& plan, const Context& context) {
  const auto start = std::chrono::steady_clock::now();
  // A side file may have to be downloaded, and the output may have to wait for another job.
  const io::AmbientContext ambient(context);
  const io::JobInputs inputs;
  io::DeferredChecks crcs;
  Summary summary;
  summary.survived = measure_survival(plan, context);
  io::Output output(destination_of(plan));
  write_pieces(plan, output, context);
  const std::vector<Receipt> receipts = write_tensors(plan, output, context);
  crcs.finish(context);

  for (std::size_t i = 0; i < receipts.size(); ++i) {
    write_crc(plan.tensors[i], receipts[i], output);
    summary.losses.push_back(receipts[i].loss);
    summary.total += receipts[i].loss;
  }
  warn_of_losses(plan, summary, context);
  output.sync();
  context.throw_if_cancelled();
  output.publish();
  summary.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return summary;
}

Summary convert(const Model& model, const std::filesystem::path& output,
                const ConvertOptions& options, const Context& context) {
  const io::JobInputs inputs;
  return execute(plan(model, output, options, context), context);
}

}  // namespace weightcast
