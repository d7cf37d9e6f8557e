#include "quantize/widen.h"

#include <cmath>

#include "core/place.h"
#include "encodings/layer.h"
#include "io/chunk_pass.h"
#include "kernels/kernels.h"
#include "kernels/numbers.h"
#include "quantize/sampled_error.h"
#include "transforms/amended.h"

namespace weightcast {

void widen_what_does_not_fit(const Model& model, std::vector<TypeChoice>& choices,
                             F16Checks& checks, const Context& context) {
  using Overflow = F16Checks::Overflow;
  const double largest = info(DType::F16).largest;
  std::vector<std::size_t> doubtful;
  std::vector<ChunkedTensor> to_read;
  for (std::size_t i = 0; i < choices.size(); ++i) {
    const Tensor& tensor = model.tensors()[i].tensor;
    const DTypeInfo& type = info(tensor.dtype());
    if (!choices[i].only_if_it_fits || (type.kind == Kind::floating && type.largest <= largest)) {
      continue;
    }
    on_tensor(model.origin.path, model.tensors()[i].name,
              [&] { kernels::require_decodable(tensor); });
    doubtful.push_back(i);
    to_read.push_back(chunked(tensor, model.tensors()[i].name));
    if (checks.by_source.contains(&tensor.source())) to_read.back().elements = 0;
  }
  const auto overflows = chunk_pass<Overflow>(
      "measuring", to_read, context,
      [&](std::size_t k, Range range, Workspace& workspace) {
        const NamedTensor& entry = model.tensors()[doubtful[k]];
        const Scratch<float> values(workspace, range.count);
        on_tensor(model.origin.path, entry.name, [&] {
          kernels::read_floats(entry.tensor, range.first, values.span(), workspace);
        });
        const float peak = kernels::active_kernels().peak(values.data(), range.count);
        return Overflow{peak > largest, std::isnan(peak)};
      },
      model.origin.path);
  for (std::size_t k = 0; k < doubtful.size(); ++k) {
    const NamedTensor& entry = model.tensors()[doubtful[k]];
    const auto check =
        checks.by_source.try_emplace(&entry.tensor.source(), entry.tensor, overflows[k]);
    const Overflow overflow = check.first->second.second;
    if (overflow.has_nan) context.warn(tensor_label(entry.name) + " holds NaN");
    if (!overflow.found && !overflow.has_nan) continue;
    TypeChoice& choice = choices[doubtful[k]];
    choice = {DType::F32,
              choice.reason + (overflow.has_nan ? "; holds NaN" : "; too large for F16")};
  }
}

void widen_what_underflows(const Model& model, std::vector<TypeChoice>& choices, Notes& notes,
                           const Context& context) {
  std::vector<std::size_t> doubtful;
  for (std::size_t i = 0; i < choices.size(); ++i) {
    const TypeChoice& choice = choices[i];
    const Tensor& tensor = model.tensors()[i].tensor;
    if (choice.dtype && encodings::is_fp8(*choice.dtype) && choice.scheme == nullptr &&
        !choice.by_rule && choice.dtype != tensor.dtype() && tensor.elements() > 0) {
      doubtful.push_back(i);
    }
  }
  const std::vector<ChunkedTensor> to_read(doubtful.size(), {1, 1, sampled_elements});
  const auto squared_errors = chunk_pass<double>(
      "sampling", to_read, context, [&](std::size_t k, Range /*all*/, Workspace& workspace) {
        const NamedTensor& entry = model.tensors()[doubtful[k]];
        const DType dtype = *choices[doubtful[k]].dtype;
        return on_tensor(model.origin.path, entry.name, [&] {
          // Overflow is left for the conversion to report.
          const Tensor values =
              recode(decoded(entry.tensor), DType::F32, Clamp{info(dtype).largest});
          return sampled_errors(values.reshaped({values.elements()}), {&dtype, 1}, {}, {},
                                workspace)
              .front();
        });
      });
  std::vector<std::string> names;
  for (std::size_t k = 0; k < doubtful.size(); ++k) {
    if (squared_errors[k] <= most_rounding_error * most_rounding_error) continue;
    TypeChoice& choice = choices[doubtful[k]];
    choice = {DType::BF16,
              fmt::format("too small for {}", name_of(choice.dtype.value_or(DType::F8_E4M3)))};
    names.push_back(model.tensors()[doubtful[k]].name);
  }
  if (names.empty()) return;
  notes.add(fmt::format("gave BF16 to {}, whose values are too small for FP8 without a scale",
                        quote_some(names)));
}

}  // namespace weightcast
