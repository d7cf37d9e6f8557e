#include "weightcast/open.h"

#include <algorithm>

#include "core/fail.h"
#include "core/text.h"
#include "encodings/grouping.h"
#include "families/ema.h"
#include "families/paddle_layout.h"
#include "formats/table.h"
#include "io/input.h"
#include "operations/opening.h"
#include "transforms/edit.h"

namespace weightcast {
namespace fs = std::filesystem;
namespace {

std::string metadata_text(const Model& model, std::string_view key) {
  const auto found = model.metadata.find(key);
  return found == model.metadata.end() ? "" : to_text(found->second);
}

bool has_paddle_layout(Model& model) {
  if (model.origin.format == "pdparams" || model.origin.format == "pdiparams") return true;
  const std::string framework = metadata_text(model, "format");
  if (framework != "np") return framework == "pd";
  // PaddleNLP writes "np", but so do others, so it takes a second sign.
  const std::string config = model.config.value_or("");
  if (config.find("paddlenlp") != std::string::npos ||
      config.find("ppdiffusers") != std::string::npos ||
      std::ranges::any_of(model.tensors(),
                          [](const auto& entry) { return entry.name.ends_with("._variance"); })) {
    return true;
  }
  model.origin.notes.emplace_back(
      "read in PyTorch's layout; if PaddleNLP wrote this file, pass --paddle-layout");
  return false;
}

Model under_root(const Model& model, std::string root) {
  if (root.ends_with('.')) root.pop_back();
  if (root.empty()) return model;
  Model result = under_prefix(model, root + ".");
  if (result.tensors().empty())
    fail<UsageError>("no tensor is under --root {}; inspect --raw lists them all", quote(root));
  const std::size_t others = model.tensors().size() - result.tensors().size();
  result.origin.notes.push_back(
      fmt::format("took the weights under {}{}", quote(root),
                  others > 0 ? ", and left out " + counted(others, "tensor") : ""));
  return result;
}

}  // namespace

Model Opening::file(const fs::path& path) const {
  const SharedBytes bytes = io::open_file(path);
  Context named = context;
  named.on_warning = [&](const std::string& message) {
    context.warn(path_label(path) + ": " + message);
  };
  const auto sibling = [&](const std::string& name) {
    const fs::path other = path.parent_path() / path_from_text(name);
    return io::exists(other) ? io::open_file(other) : nullptr;
  };
  return located(path_label(path), [&] {
    const std::string head = head_of(*bytes);
    const Format* format = format_by_content(head);
    if (format == nullptr) fail_unrecognised(head);
    Model model =
        format->read({bytes, path_text(path.filename()), sibling, options, named, strict});
    if (model.origin.format.empty()) model.origin.format = format->name;
    model.origin.files = {path};
    return model;
  });
}

Model Opening::interpret(Model model) const {
  if (options.raw) return model;
  if (const auto stored = model.metadata.find(config_key); stored != model.metadata.end()) {
    if (!model.config) model.config = to_text(stored->second);
    model.metadata.erase(stored);
  }
  if (options.paddle_layout || has_paddle_layout(model)) {
    std::vector<std::string> notes = model.origin.notes;
    model = from_paddle_layout(model, options.overrides, notes, context);
    model.origin.notes = notes;
    if (model.metadata.contains("format")) model.metadata["format"] = std::string("pt");
  }
  model = encodings::group(std::move(model));
  if (options.root) model = under_root(model, *options.root);
  if (options.ema && !model.origin.is_ema) return with_ema_weights(model);
  return model;
}

Model Opening::any(const fs::path& path) const {
  if (options.raw && options.ema)
    fail<UsageError>("--raw takes every tensor, so it does not go with --ema");
  Model model;
  if (io::is_folder(path)) {
    model = folder(path);
  } else if (path.filename() == "model_index.json" && io::exists(path)) {
    model = folder(path.has_parent_path() ? path.parent_path() : ".");
  } else {
    Model stored = weights(path);
    model = located(path_label(path), [&] {
      if (!options.component.empty())
        fail<UsageError>("--component needs a pipeline's folder; for part of a file, use --root");
      return interpret(std::move(stored));
    });
  }
  if (options.raw && options.root) model = under_root(model, *options.root);
  model.origin.path = path;
  return model;
}

Model open(const fs::path& path, const OpenOptions& options, const Context& context) {
  return Opening{options, context}.any(path);
}

}  // namespace weightcast
