#include "open/folders/inner_beside.h"

#include <algorithm>

#include "core/text/text.h"
#include "families/parts.h"
#include "io/input.h"
#include "open/open_remote.h"
#include "weightcast/error.h"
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

/// The model in a folder beside that of `file`, on this machine or on the Hub.
std::optional<Model> sibling_model(const std::filesystem::path& file, const std::string& name,
                                   const Context& context) {
  if (!is_address(file)) {
    const std::filesystem::path folder = file.parent_path() / ".." / path_from_text(name);
    return io::exists(folder / "config.json") ? std::optional(open(folder, {}, context))
                                              : std::nullopt;
  }
  if (file.parent_path().filename() != "transformer") return std::nullopt;
  try {
    return open(file.parent_path().parent_path() / path_from_text(name), {}, context);
  } catch (const IoError&) {
    return std::nullopt;  // The repository has no such folder.
  }
}

}  // namespace

std::optional<Model> with_inner_model_beside(const Model& denoiser, const Context& context) {
  if (!denoiser.components.empty() || denoiser.origin.files.empty()) return std::nullopt;
  for (const Family* family : families_anchored_in(denoiser, context)) {
    const Naming* naming = family->naming(Side::huggingface);
    if (naming == nullptr || denoiser.find(naming->anchor) == nullptr) continue;
    for (const Slot& slot : family->pipeline.slots) {
      if (!slot.is_inner) continue;
      const auto inner = sibling_model(denoiser.origin.files.front(), slot.component, context);
      if (!inner) continue;
      Model pipeline;
      pipeline.origin = denoiser.origin;
      add_as_component("transformer", denoiser, pipeline);
      add_as_component(slot.component, *inner, pipeline);
      if (std::ranges::count(find_parts(pipeline, context), &slot, &Part::slot) > 0) {
        return pipeline;
      }
    }
  }
  return std::nullopt;
}

}  // namespace weightcast
