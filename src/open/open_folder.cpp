// Opens a model's or a pipeline's folder, with its configs and side files.

#include <algorithm>

#include "core/fail.h"
#include "core/text/json.h"
#include "core/text/text.h"
#include "families/layouts/missing_parts.h"
#include "families/layouts/rewriter.h"
#include "io/confined.h"
#include "open/folders/beside.h"
#include "open/folders/side_file_walk.h"
#include "open/folders/weight_sets.h"
#include "open/interpret.h"
#include "open/open_graph.h"
#include "open/opening.h"

namespace weightcast {
namespace fs = std::filesystem;
namespace {

/// Everything in a folder but weights of any kind, which would go stale beside converted ones.
std::vector<SideFile> side_files_in(const io::Files& files, const fs::path& folder, Notes& notes) {
  return side_files_under(files, folder, [&](const fs::path& place) {
    const std::string name = path_text(place.filename());
    if (parse_file_name(name)) return false;
    if (is_other_weights(name) || name.starts_with("openvino_")) {
      if (!place.has_parent_path()) {
        notes.add("left out " + quote(name) + ", which holds weights of another kind");
      }
      return false;
    }
    return !files.is_folder(folder / place) || weight_sets_in(files, folder / place).empty();
  });
}

class FolderReader {
 public:
  explicit FolderReader(const Opening& opening) : opening_(opening) { opening_.in_folder = true; }

  Model read(const fs::path& folder) {
    const std::string& component = opening_.options.component;
    Model model;
    if (is_flat_pipeline(folder) && (component.empty() || index_in(folder).contains(component))) {
      model = one_model(folder);
    } else if (!component.empty()) {
      const std::vector<std::string> names = folders_with_weights(files_, folder);
      if (std::ranges::count(names, component) == 0) {
        fail_choice(
            component, names, "{} has no component {}{}", path_label(folder), quote(component),
            names.empty()
                ? ""
                : fmt::format("; it has {}", printable(fmt::to_string(fmt::join(names, ", ")))));
      }
      model = one_model(folder / path_from_text(component));
      model.origin.component = component;
      const io::ConfinedFiles around(files_, folder, model.origin.files.front());
      add_tokenizer(around, folder / path_from_text(tokenizer_of(component)), model);
    } else {
      model = files_.exists(index_path(folder)) ? pipeline(folder) : one_model(folder);
    }
    if (model.components.empty() && !opening_.options.raw) {
      add_scheduler_beside(opening_, model.origin.files.front().parent_path(), model);
    }
    if (!opening_.options.variant.empty() && !found_variant_) {
      fail<UsageError>("{} has no weights of the variant {}", path_label(folder),
                       quote(opening_.options.variant));
    }
    return model;
  }

 private:
  /// Newer pipelines of diffusers have only a modular index, which lists components in the same
  /// way.
  fs::path index_path(const fs::path& folder) const {
    const fs::path usual = folder / "model_index.json";
    return files_.exists(usual) || files_.exists(folder / "config.json")
               ? usual
               : folder / "modular_model_index.json";
  }

  Json index_in(const fs::path& folder) const {
    const fs::path path = index_path(folder);
    const std::string text = files_.read_text(path);
    return located(path_label(path), [&] { return parse_python_json(text); });
  }

  /// diffusers looks at the top of a pipeline for a model that has no folder of its own.
  bool is_flat_pipeline(const fs::path& folder) const {
    if (!files_.exists(folder / "model_index.json") || !files_.exists(folder / "config.json")) {
      return false;
    }
    const Json index = index_in(folder);
    return !weight_sets_in(files_, folder).empty() &&
           std::ranges::none_of(folders_with_weights(files_, folder),
                                [&](const std::string& name) { return index.contains(name); });
  }

  /// A pipeline keeps a text encoder's tokenizer in a folder beside it.
  static void add_tokenizer(const io::Files& files, const fs::path& folder, Model& model) {
    if (!folder.has_filename() || !files.is_folder(folder)) return;
    Notes unsaid;
    for (const SideFile& file : side_files_in(files, folder, unsaid)) {
      if (file.path != "config.json" &&
          std::ranges::count(model.side_files, file.path, &SideFile::path) == 0) {
        model.side_files.push_back(file);
      }
    }
  }

  Model one_model(const fs::path& folder) {
    const std::vector<WeightSet> sets =
        ranked_weight_sets(files_, folder, opening_.options.variant, opening_.wants_adapter);
    found_variant_ = found_variant_ || sets.front().is_variant(opening_.options.variant);

    const fs::path path = folder / path_from_text(sets.front().file);
    Model stored = opening_.weights(path);
    const io::ConfinedFiles around(files_, folder, path);
    stored.config = read_config(folder, around);
    std::vector<std::string> others;
    for (const WeightSet& other : std::span(sets).subspan(1)) others.push_back(other.file);
    if (!others.empty()) {
      stored.origin.notes.add(
          fmt::format("read {}, and not {}", quote(sets.front().file), quote_some(others)));
    }
    if (const auto inner = folders_with_weights(files_, folder); !inner.empty()) {
      stored.origin.notes.add("left out the folders with weights of their own: " +
                              quote_some(inner));
    }
    stored.side_files = side_files_in(around, folder, stored.origin.notes);
    std::erase_if(stored.side_files,
                  [](const SideFile& file) { return file.path == "config.json"; });
    return located(path_label(path), [&] {
      return interpret(std::move(stored), opening_.options, opening_.context);
    });
  }

  Model pipeline(const fs::path& folder) {
    const Json index = index_in(folder);
    Model bundle;
    std::vector<std::string> unlisted;
    for (const std::string& name : folders_with_weights(files_, folder)) {
      index.contains(name) ? add_component(bundle, name, one_model(folder / path_from_text(name)))
                           : unlisted.push_back(name);
    }
    if (bundle.components.empty()) fail_no_weights(files_, folder);
    const io::ConfinedFiles around(files_, folder, bundle.origin.files.front());
    const std::vector<SideFile> own = side_files_in(around, folder, bundle.origin.notes);
    bundle.side_files.insert(bundle.side_files.begin(), own.begin(), own.end());
    for (const std::string& name : missing_components(bundle)) {
      opening_.context.warn(fmt::format("{}: the component {} is missing, or has no weights",
                                        path_label(folder), quote(name)));
    }
    for (const WeightSet& set : weight_sets_in(files_, folder)) unlisted.push_back(set.file);
    if (!unlisted.empty()) {
      bundle.origin.notes.add("left out what model_index.json does not list: " +
                              quote_some(unlisted));
    }
    return bundle;
  }

  /// A weight file without tensors makes no component, which then counts as missing.
  static void add_component(Model& bundle, const std::string& name, Model part) {
    if (part.tensors().empty()) return;
    for (NamedTensor entry : part.tensors()) {
      entry.name.insert(0, name + "/");
      bundle.add(std::move(entry));
    }
    for (const SideFile& file : part.side_files) {
      bundle.side_files.push_back({path_from_text(name) / file.path, file.bytes});
    }
    Origin& origin = bundle.origin;
    origin.format =
        origin.format.empty() || origin.format == part.origin.format ? part.origin.format : "mixed";
    origin.files.insert(origin.files.end(), part.origin.files.begin(), part.origin.files.end());
    origin.globals.merge(part.origin.globals);
    origin.notes.add_all(part.origin.notes, printable(name));
    bundle.components.push_back({name, std::move(part.metadata), std::move(part.config)});
  }

  Opening opening_;
  const io::Files& files_ = opening_.files;
  bool found_variant_ = false;
};

}  // namespace

Model Opening::folder(const fs::path& path) const {
  std::optional<Model> exported = open_export(*this, path);
  return exported ? *std::move(exported) : FolderReader(*this).read(path);
}

}  // namespace weightcast
