// `read_into`: reads tensors into the caller's buffers, on several threads if they are large.

#include <algorithm>

#include "core/derived_tensors.h"
#include "core/place.h"
#include "io/chunk_pass.h"
#include "io/relay.h"
#include "io/zip/checked.h"
#include "weightcast/load.h"

namespace weightcast {

void read_into(std::span<const Delivery> deliveries, const Context& context) {
  // Threads that fill the same huge page would wait for each other while it is cleared.
  constexpr std::uint64_t least_bytes = std::uint64_t{4} << 20;
  std::vector<ChunkedTensor> to_read;
  std::uint64_t elements = 0;
  Progress progress{"loading"};
  for (const auto& [name, tensor, destination] : deliveries) {
    on_tensor({}, name, [&] {
      require_readable(tensor);
      if (destination.size() != tensor.bytes()) {
        fail<UsageError>("it has {}, and its place has {}", counted(tensor.bytes(), "byte"),
                         destination.size());
      }
    });
    ChunkedTensor& input = to_read.emplace_back(chunked(tensor, name));
    input.chunk_length *=
        std::max<std::uint64_t>(1, least_bytes / byte_size(tensor.dtype(), input.chunk_length));
    elements += input.elements;
    progress.total += input.bytes;
  }
  const auto read = [&](std::size_t i, Range stretch, Workspace& workspace) {
    const Delivery& delivery = deliveries[i];
    const Tensor& tensor = delivery.tensor;
    for (Range range : cut(stretch.count, chunk_length(tensor))) {
      range.first += stretch.first;
      on_tensor({}, delivery.name, [&] {
        tensor.read(range, delivery.destination.subspan(byte_size(tensor.dtype(), range.first)),
                    workspace);
      });
    }
  };
  if (elements * sizeof(float) > least_bytes) {
    return io::run(chunk_job(progress.activity, to_read, read), context);
  }
  // Starting threads would take longer than the work.
  const io::AmbientContext ambient(context);
  io::DeferredChecks crcs;
  Workspace workspace;
  for (std::size_t i = 0; i < to_read.size(); ++i) read(i, {0, to_read[i].elements}, workspace);
  crcs.finish(context);
  progress.done = progress.total;
  if (context.on_progress) context.on_progress(progress);
}

}  // namespace weightcast
