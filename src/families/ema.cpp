#include "families/ema.h"

#include "core/fail.h"
#include "core/text/text.h"

namespace weightcast {
namespace {

constexpr std::string_view ema_prefix = "model_ema.";

/// The name of a weight's EMA copy. The dots that it drops cannot be restored, so the lookup goes
/// from the weight to the copy.
std::string twin_of(std::string_view name) {
  constexpr std::string_view model_prefix = "model.";
  if (!name.starts_with(model_prefix)) return {};
  std::string flat(name.substr(model_prefix.size()));
  std::erase(flat, '.');
  return std::string(ema_prefix) + flat;
}

}  // namespace

Model with_ema_weights(const Model& model) {
  Model result = model.without_tensors();
  std::size_t replaced = 0;
  for (NamedTensor entry : model.tensors()) {
    if (entry.name.starts_with(ema_prefix)) continue;
    const std::string twin_name = twin_of(entry.name);
    if (const Tensor* twin = twin_name.empty() ? nullptr : model.find(twin_name)) {
      if (twin->shape() != entry.tensor.shape()) {
        fail<FormatError>("{} is {}, but its EMA twin is {}", tensor_label(entry.name),
                          shape_text(entry.tensor.shape()), shape_text(twin->shape()));
      }
      entry.tensor = *twin;
      ++replaced;
    }
    result.add(std::move(entry));
  }
  if (replaced == 0) {
    fail<UsageError>(
        "--ema found no EMA weights; if they are under some other name, pass it to --root");
  }
  result.origin.is_ema = true;
  result.origin.notes.add(fmt::format("took {} from 'model_ema'", counted(replaced, "EMA weight")));
  return result;
}

}  // namespace weightcast
