#include "open/folders/inner_beside.h"

#include <algorithm>

#include "core/text/text.h"
#include "families/parts.h"
#include "io/input.h"
#include "weightcast/open.h"

namespace weightcast {
namespace {

void add_as_component(const std::string& name, const Model& model, Model& pipeline) {
  for (NamedTensor entry : model.tensors()) {
    entry.name.insert(0, name + "/");
    pipeline.add(std::move(entry));
  }
  pipeline.components.push_back({name, model.metadata, model.config});
}

}  // namespace

std::optional<Model> with_inner_model_beside(const Model& denoiser, const Context& context) {
  if (!denoiser.components.empty() || denoiser.origin.files.empty()) return std::nullopt;
  const std::filesystem::path around = denoiser.origin.files.front().parent_path() / "..";
  for (const Family* family : families_anchored_in(denoiser, context)) {
    const Naming* naming = family->naming(Side::huggingface);
    if (naming == nullptr || denoiser.find(naming->anchor) == nullptr) continue;
    for (const Slot& slot : family->pipeline.slots) {
      const std::filesystem::path folder = around / path_from_text(slot.component);
      if (!slot.is_inner || !io::exists(folder / "config.json")) continue;
      Model pipeline;
      pipeline.origin = denoiser.origin;
      add_as_component("transformer", denoiser, pipeline);
      add_as_component(slot.component, open(folder, {}, context), pipeline);
      if (std::ranges::count(find_parts(pipeline, context), &slot, &Part::slot) > 0)
        return pipeline;
    }
  }
  return std::nullopt;
}

}  // namespace weightcast
