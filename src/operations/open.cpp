#include "weightcast/open.h"

#include "adapters/peft_config.h"
#include "core/fail.h"
#include "core/stored_tensor.h"
#include "core/text.h"
#include "formats/table.h"
#include "operations/interpret.h"
#include "operations/open_graph.h"
#include "operations/open_remote.h"
#include "operations/opening.h"

namespace weightcast {
namespace fs = std::filesystem;

Model Opening::file(const fs::path& path) const {
  const SharedBytes bytes = files.open(path);
  Context named = context;
  named.on_warning = [&](const std::string& message) {
    context.warn(path_label(path) + ": " + message);
  };
  const auto sibling = [&](const std::string& name) {
    const fs::path other = path.parent_path() / path_from_text(name);
    return files.exists(other) ? files.open(other) : nullptr;
  };
  return located(path_label(path), [&] {
    const std::string head = head_of(*bytes);
    const Format* format = format_by_content(head);
    if (const auto* kind = format == nullptr ? graphs::graph_format_by_content(head) : nullptr) {
      return open_graph_file(*this, path, bytes, *kind);
    }
    if (format == nullptr) fail_unrecognised(head);
    Model model =
        format->read({bytes, path_text(path.filename()), sibling, options, named, strict});
    if (model.origin.format.empty()) model.origin.format = format->name;
    model.origin.files = {path};
    return model;
  });
}

Model Opening::any(const fs::path& path) const {
  if (options.raw && options.ema) {
    fail<UsageError>("--raw takes every tensor, so it does not go with --ema");
  }
  Model model = is_address(path) ? open_remote(*this, path) : at(path);
  if (options.raw && options.root) model = under_root(model, *options.root);
  model.origin.path = path;
  model.origin.is_raw = options.raw;
  return model;
}

Model Opening::at(const fs::path& path) const {
  if (files.is_folder(path)) return folder(path);
  if (path.filename() == "model_index.json" && files.exists(path)) {
    return folder(path.has_parent_path() ? path.parent_path() : ".");
  }
  Model stored = weights(path);
  if (!stored.origin.graphs.empty()) {
    const std::string wanted = graph.value_or("");
    if (!options.component.empty() || (!wanted.empty() && !graphs::graph_format_by_name(wanted))) {
      fail<UsageError>("{} is one graph, so there is none to pick in it", path_label(path));
    }
    return options.root && !options.raw ? under_root(stored, *options.root) : stored;
  }
  // A PEFT adapter's scale is in the config beside it.
  const fs::path config = path.parent_path() / adapters::peft_config_file;
  if (path.stem() == "adapter_model" && !options.raw && files.exists(config)) {
    stored.side_files.push_back({config.filename(), byte_tensor(files.open_lazily(config))});
  }
  return located(path_label(path), [&] {
    Model whole = interpret(std::move(stored), options, context);
    if (options.component.empty()) return whole;
    return component_in_file(whole, options.component, context);
  });
}

Model open(const fs::path& path, const OpenOptions& options, const Context& context) {
  return Opening{options, context}.any(path);
}

}  // namespace weightcast
