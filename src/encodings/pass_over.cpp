#include "encodings/pass_over.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>

#include "core/chunks.h"
#include "core/fail.h"
#include "kernels/kernels.h"
#include "kernels/numbers.h"

namespace weightcast {

FirstPass pass_over(const Tensor& values, MeasureChunk measure) {
  const std::uint64_t length = chunk_length(values);
  const auto read_chunk = [=, measure = std::move(measure)](
                              std::size_t step, std::span<double> numbers, Workspace& workspace) {
    const Scratch<float> chunk(workspace, std::min(length, values.elements() - step * length));
    kernels::read_floats(values, step * length, chunk.span(), workspace);
    measure(step * length, chunk.span(), numbers);
  };
  return {{values}, read_chunk, round_up(values.elements(), length) / length};
}

FirstPass peak_pass(const Tensor& values, std::string_view type) {
  FirstPass pass = pass_over(values, [type = std::string(type)](auto, auto chunk, auto peak) {
    peak[0] = kernels::active_kernels().peak(chunk.data(), chunk.size());
    if (std::isfinite(peak[0])) return;
    fail<ValueError>("it holds {}, which {} cannot; keep it in floating point with --rule",
                     std::isnan(peak[0]) ? "NaN" : "infinity", type);
  });
  pass.combine = [](double a, double b) { return std::max(a, b); };
  return pass;
}

}  // namespace weightcast
