#include "open/pick_component.h"

#include <algorithm>

#include "core/fail.h"
#include "core/text/text.h"
#include "families/layouts/rewriter.h"
#include "families/sampling/sampling.h"
#include "open/interpret.h"
#include "transforms/edit.h"

namespace weightcast {
namespace {

Model out_of_pipeline(const Model& pipeline, const Component& component) {
  Model result = under_prefix(pipeline, component.name + "/");
  result.components.clear();
  result.metadata = component.metadata;
  result.config = component.config;
  result.origin.component = component.name;
  const SideFiles files{pipeline.side_files};
  result.side_files = files.in(path_from_text(component.name)).files;
  for (const SideFile& file : files.in(path_from_text(tokenizer_of(component.name))).files) {
    if (std::ranges::count(result.side_files, file.path, &SideFile::path) == 0) {
      result.side_files.push_back(file);
    }
  }
  // Only the scheduler says what a UNet predicts.
  if (component.name != "unet") return result;
  if (const auto scheduler = files.text(scheduler_path)) {
    result.metadata[component_config_key("scheduler")] = *scheduler;
  }
  return result;
}

}  // namespace

Model pick_component(const Model& model, const std::string& name, const Context& context) {
  if (model.origin.component == name) return model;
  if (!model.origin.graphs.empty()) {
    fail<UsageError>("a graph of an export is picked when that is opened");
  }
  if (model.components.empty()) return component_in_file(model, name, context);
  std::vector<std::string> names;
  for (const Component& component : model.components) {
    if (component.name == name) return out_of_pipeline(model, component);
    names.push_back(printable(component.name));
  }
  fail_choice(name, names, "{} has no component {}; it has {}", path_label(model.origin.path),
              quote(name), fmt::join(names, ", "));
}

}  // namespace weightcast
