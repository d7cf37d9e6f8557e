// `open`: decides whether a path is a file, a folder or a Hub address, and reads a file by its
// format.

#include "weightcast/open.h"

#include "core/fail.h"
#include "core/text/json.h"
#include "core/text/text.h"
#include "core/text/unicode.h"
#include "families/layouts/qkv_order.h"
#include "families/sampling/sampling.h"
#include "formats/table.h"
#include "io/confined.h"
#include "io/input.h"
#include "io/output/file_swap.h"
#include "io/watched.h"
#include "open/folders/beside.h"
#include "open/folders/peft_beside.h"
#include "open/interpret.h"
#include "open/open_graph.h"
#include "open/open_remote.h"
#include "open/opening.h"

namespace weightcast {
namespace fs = std::filesystem;
namespace {

/// An XML graph that an editor saved as UTF-16 is given as UTF-8.
SharedBytes narrowed(SharedBytes bytes, const fs::path& path) {
  if (path.extension() != ".xml" || !is_utf16(head_of(*bytes))) return bytes;
  return memory_source(io::read_text(*bytes, path));
}

Model open_local(const Opening& opening, const fs::path& path) {
  const bool is_folder = io::is_folder(path);
  const fs::path folder = is_folder ? path : io::parent_of(path);
  if (is_folder || path.filename() == "model_index.json") io::require_no_files_missing(folder);
  const io::WatchedFiles files(path);
  try {
    Model model = opening.among(files).at(path);
    files.require_unchanged();
    model.origin.notes.add_all(files.notes());
    return model;
  } catch (const Cancelled&) {
    throw;
  } catch (const Error&) {
    // If a half-replaced set caused the failure, this throws a clearer error. Checking only after a
    // failure lets the other files of the folder open.
    io::require_no_files_missing(folder);
    throw;
  }
}

}  // namespace

Model Opening::file(const fs::path& path) const {
  const SharedBytes bytes = narrowed(files.open(path), path);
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
      const io::ConfinedFiles around(files, path.parent_path(), path);
      return open_graph_file(among(around), path, bytes, *kind);
    }
    if (format == nullptr) fail_unrecognised(head);
    Model model =
        format->read({bytes, path_text(path.filename()), sibling, options, named, strict});
    check_limits(model, *bytes);
    if (model.origin.format.empty()) model.origin.format = format->name;
    model.origin.files = {path};
    return model;
  });
}

Model Opening::any(const fs::path& path) const {
  if (options.raw && options.ema) {
    fail<UsageError>("--raw takes every tensor, so it does not go with --ema");
  }
  Model model = is_address(path) ? open_remote(*this, path) : open_local(*this, path);
  // `interpret` applies the root, but raw models and graphs do not go through it.
  if (options.root && (options.raw || !model.origin.graphs.empty())) {
    model = under_root(model, *options.root);
  }
  if (!options.prediction.empty()) model = with_prediction(model, options.prediction);
  if (!options.qkv.empty()) state_qkv_order(options.qkv, model);
  model.origin.path = path;
  model.origin.is_raw = options.raw;
  return model;
}

Model Opening::at(const fs::path& path) const {
  if (files.is_folder(path)) return folder(path);
  if (path.filename() == "model_index.json" && files.exists(path)) {
    return folder(io::parent_of(path));
  }
  Model stored = weights(path);
  if (!stored.origin.graphs.empty()) {
    const std::string wanted = graph.value_or("");
    if (!options.component.empty() || (!wanted.empty() && !graphs::graph_format_by_name(wanted))) {
      fail<UsageError>("{} is one graph, so there is none to pick in it", path_label(path));
    }
    return stored;
  }
  add_peft_files(*this, path, stored);
  if (!options.raw) add_config_beside(*this, path, stored);
  Model whole =
      located(path_label(path), [&] { return interpret(std::move(stored), options, context); });
  if (!options.raw && options.prediction.empty()) {
    whole = with_yaml_beside(*this, path, std::move(whole));
  }
  if (options.component.empty()) return whole;
  return located(path_label(path),
                 [&] { return component_in_file(whole, options.component, context); });
}

std::optional<std::string> read_config(const fs::path& folder, const io::Files& files) {
  const fs::path path = folder / "config.json";
  if (!files.exists(path)) return std::nullopt;
  std::string text = files.read_text(path);
  located(path_label(path), [&] {
    if (!parse_python_json(text).is_object()) fail<FormatError>("it is not a JSON object");
  });
  return text;
}

Model open(const fs::path& path, const OpenOptions& options, const Context& context) {
  return Opening{options, context}.any(path);
}

}  // namespace weightcast
