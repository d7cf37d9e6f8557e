#include "families/targets/architecture.h"

#include "core/fail.h"
#include "core/text/text.h"
#include "families/layouts/config.h"
#include "families/llamacpp/hyperparameters.h"

namespace weightcast {
namespace {

/// With no program named, a file is still written for ComfyUI's gate if ComfyUI runs its family.
const Loader* usual_gate(const Model& model, const std::vector<Part>& parts) {
  if (parts.empty() || parts.front().family->programs.empty()) return nullptr;
  return loader_for(find_target("comfyui"), Container::gguf, model, parts);
}

}  // namespace

void name_architecture(Model& model, const std::vector<Part>& parts, const Loader* loader,
                       Notes& notes) {
  const Family* family = parts.empty() ? nullptr : parts.front().family;
  if ((family != nullptr && family->purpose != Purpose::denoiser) || !model.components.empty() ||
      (loader == nullptr && model.metadata.contains(llamacpp::architecture_key))) {
    return;
  }
  if (family != nullptr) {
    model.metadata[llamacpp::architecture_key] =
        architecture_of(Facts(*family, model, {}, parts.front().prefix));
  }
  const Loader* gate = loader != nullptr ? loader : usual_gate(model, parts);
  if (gate == nullptr || gate->borrowed_architecture.empty() ||
      gate->knows_architecture(text_at(model.metadata, llamacpp::architecture_key), family)) {
    return;
  }
  model.metadata[llamacpp::architecture_key] = std::string(gate->borrowed_architecture);
  notes.add(fmt::format(
      "general.architecture is {}, since {} refuses names that it does not list, and finds the "
      "model from its tensors",
      quote(gate->borrowed_architecture), gate->target->title));
}

}  // namespace weightcast
