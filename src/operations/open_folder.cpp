#include <algorithm>
#include <tuple>

#include "core/fail.h"
#include "core/json.h"
#include "core/pattern.h"
#include "core/stored_tensor.h"
#include "core/text.h"
#include "families/rewriter.h"
#include "formats/table.h"
#include "operations/file_names.h"
#include "operations/interpret.h"
#include "operations/open_graph.h"
#include "operations/opening.h"

namespace weightcast {
namespace fs = std::filesystem;
namespace {

constexpr int deepest_side_folder = 3;

struct Candidate {
  std::string file;
  FileName name;

  /// Lower is better.
  auto rank(std::string_view variant) const {
    const bool is_wanted = !variant.empty() && name.base.ends_with(fmt::format(".{}", variant));
    return std::tuple(!is_wanted, !name.has_usual_stem(), !name.variant().empty(),
                      format_by_extension(name.extension));
  }
};

/// The sets of weight files in a folder, each by the one file to open: like transformers, the
/// single file before the index.
std::vector<Candidate> candidates_in(const io::Files& files, const fs::path& folder) {
  std::vector<Candidate> candidates;
  for (const std::string& file : files.list(folder)) {
    const std::optional<FileName> name = parse_file_name(file);
    if (!name || file.starts_with('.') || is_training_state(file) ||
        files.is_folder(folder / path_from_text(file))) {
      continue;
    }
    const auto known = std::ranges::find_if(
        candidates, [&](const Candidate& other) { return other.name.same_set(*name); });
    const auto order = [](const FileName& each) {
      return std::pair(each.shard > 0, each.is_index);
    };
    if (known == candidates.end()) {
      candidates.push_back({file, *name});
    } else if (order(*name) < order(known->name)) {
      *known = {file, *name};
    }
  }
  return candidates;
}

/// Everything in a folder but weights of any kind, which would go stale beside converted ones.
void add_side_files(const io::Files& files, const fs::path& root, const fs::path& relative,
                    int depth, Model& model) {
  static const Pattern weights(
      R"(\.(h5|msgpack|ot|onnx|onnx_data|tflite|mlmodel|pb|pdopt|pdmodel|distcp|ggml)$|^openvino_|\.onnx\.data$|\.(h5|msgpack)\.index\.json$)");
  for (const std::string& name : files.list(root / relative)) {
    const fs::path path = relative / path_from_text(name);
    if (name.starts_with('.') || parse_file_name(name)) continue;
    if (weights.found_in(name)) {
      if (depth == 0) {
        model.origin.notes.push_back("left out " + quote(name) +
                                     ", which holds weights of another kind");
      }
      continue;
    }
    if (files.is_file(root / path)) {
      model.side_files.push_back({path, byte_tensor(files.open_lazily(root / path))});
    } else if (depth < deepest_side_folder && files.is_folder(root / path) &&
               candidates_in(files, root / path).empty()) {
      add_side_files(files, root, path, depth + 1, model);
    }
  }
}

std::vector<std::string> folders_with_weights(const io::Files& files, const fs::path& folder) {
  std::vector<std::string> names = files.list(folder);
  std::erase_if(names, [&](const std::string& name) {
    const fs::path path = folder / path_from_text(name);
    return name.starts_with('.') || !files.is_folder(path) || candidates_in(files, path).empty();
  });
  return names;
}

[[noreturn]] void fail_no_weights(const io::Files& files, const fs::path& folder) {
  if (std::ranges::any_of(files.list(folder),
                          [](const std::string& file) { return file.ends_with(".distcp"); })) {
    fail<UnsupportedError>(
        "{} is a distributed checkpoint; merge it first with python -m "
        "torch.distributed.checkpoint.format_utils dcp_to_torch",
        path_label(folder));
  }
  const std::vector<std::string> inner = folders_with_weights(files, folder);
  fail<FormatError>("{} holds no weight file that weightcast reads{}", path_label(folder),
                    inner.empty() ? "" : "; there are some in " + quote_some(inner));
}

class FolderReader {
 public:
  explicit FolderReader(const Opening& opening) : opening_(opening) { opening_.in_folder = true; }

  Model read(const fs::path& folder) {
    const std::string& component = opening_.options.component;
    Model model;
    if (!component.empty()) {
      const std::vector<std::string> names = folders_with_weights(files_, folder);
      if (std::ranges::count(names, component) == 0) {
        fail<UsageError>(
            "{} has no component {}{}", path_label(folder), quote(component),
            names.empty()
                ? ""
                : fmt::format("; it has {}", printable(fmt::to_string(fmt::join(names, ", ")))));
      }
      model = one_model(folder / path_from_text(component));
      model.origin.component = component;
      add_tokenizer(folder / path_from_text(tokenizer_of(component)), model);
      // Only the scheduler says what a UNet predicts.
      const fs::path scheduler = folder / "scheduler" / "scheduler_config.json";
      if (component == "unet" && !opening_.options.raw && files_.exists(scheduler)) {
        model.metadata[component_config_key("scheduler")] = files_.read_text(scheduler);
      }
    } else {
      model = files_.exists(folder / "model_index.json") ? pipeline(folder) : one_model(folder);
    }
    if (!opening_.options.variant.empty() && !found_variant_) {
      fail<UsageError>("{} has no weights of the variant {}", path_label(folder),
                       quote(opening_.options.variant));
    }
    return model;
  }

 private:
  /// A pipeline keeps a text encoder's tokenizer in a folder beside it.
  void add_tokenizer(const fs::path& folder, Model& model) const {
    if (!folder.has_filename() || !files_.is_folder(folder)) return;
    Model tokenizer;
    add_side_files(files_, folder, {}, 0, tokenizer);
    for (const SideFile& file : tokenizer.side_files) {
      if (file.path != "config.json" &&
          std::ranges::count(model.side_files, file.path, &SideFile::path) == 0) {
        model.side_files.push_back(file);
      }
    }
  }

  Model one_model(const fs::path& folder) {
    std::vector<Candidate> candidates = candidates_in(files_, folder);
    if (candidates.empty()) fail_no_weights(files_, folder);
    const std::string& variant = opening_.options.variant;
    std::ranges::stable_sort(candidates, {},
                             [&](const Candidate& each) { return each.rank(variant); });
    const Candidate& best = candidates.front();
    std::vector<std::string> files;
    for (const Candidate& each : candidates) files.push_back(each.file);
    // Under names of their own, two files are two models, whatever their formats.
    const auto is_rival = [&](const Candidate& other) {
      const auto [a, b] = std::pair(best.rank(variant), other.rank(variant));
      if (other.name.base == best.name.base) return false;
      return best.name.has_usual_stem() ? a == b && other.name.variant() != best.name.variant()
                                        : std::get<0>(a) == std::get<0>(b);
    };
    if (std::ranges::any_of(candidates, is_rival)) {
      fail<UsageError>("{} holds several models ({}); give the file's path, or --variant",
                       path_label(folder), quote_some(files));
    }
    found_variant_ = found_variant_ || !std::get<0>(best.rank(variant));

    const fs::path path = folder / path_from_text(best.file);
    Model stored = opening_.weights(path);
    stored.config = read_config(folder, files_);
    if (files.size() > 1) {
      stored.origin.notes.push_back(fmt::format("read {}, and not {}", quote(best.file),
                                                quote_some(std::span(files).subspan(1))));
    }
    if (const auto inner = folders_with_weights(files_, folder); !inner.empty()) {
      stored.origin.notes.push_back("left out the folders with weights of their own: " +
                                    quote_some(inner));
    }
    add_side_files(files_, folder, {}, 0, stored);
    std::erase_if(stored.side_files,
                  [](const SideFile& file) { return file.path == "config.json"; });
    return located(path_label(path), [&] {
      return interpret(std::move(stored), opening_.options, opening_.context);
    });
  }

  Model pipeline(const fs::path& folder) {
    const fs::path index_path = folder / "model_index.json";
    const std::string text = files_.read_text(index_path);
    const Json index = located(path_label(index_path), [&] { return parse_python_json(text); });
    Model bundle;
    add_side_files(files_, folder, {}, 0, bundle);
    std::vector<std::string> unlisted;
    for (const std::string& name : folders_with_weights(files_, folder)) {
      index.contains(name) ? add_component(bundle, name, one_model(folder / path_from_text(name)))
                           : unlisted.push_back(name);
    }
    for (const auto& [name, entry] : index.items()) check_present(folder, name, entry, bundle);
    if (bundle.components.empty()) fail_no_weights(files_, folder);
    for (const Candidate& candidate : candidates_in(files_, folder)) {
      unlisted.push_back(candidate.file);
    }
    if (!unlisted.empty()) {
      bundle.origin.notes.push_back("left out what model_index.json does not list: " +
                                    quote_some(unlisted));
    }
    return bundle;
  }

  /// Tokenizers and schedulers have configs of other names; a config.json belongs to weights.
  void check_present(const fs::path& folder, const std::string& name, const Json& entry,
                     const Model& bundle) const {
    const bool is_listed = entry.is_array() && !entry.empty() && entry.back().is_string();
    if (!is_listed || std::ranges::count(bundle.components, name, &Component::name) > 0) return;
    const std::vector<std::string> present = files_.list(folder);
    if (std::ranges::count(present, name) == 0 ||
        files_.exists(folder / path_from_text(name) / "config.json")) {
      opening_.context.warn(fmt::format("{}: the component {} is missing, or has no weights",
                                        path_label(folder), quote(name)));
    }
  }

  static void add_component(Model& bundle, const std::string& name, Model part) {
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
    for (const std::string& note : part.origin.notes) {
      origin.notes.push_back(printable(name) + ": " + note);
    }
    bundle.components.push_back({name, std::move(part.metadata), std::move(part.config)});
  }

  Opening opening_;
  const io::Files& files_ = opening_.files;
  bool found_variant_ = false;
};

}  // namespace

Model Opening::folder(const fs::path& path) const {
  std::optional<Model> exported = open_export(*this, path);
  if (!exported) return FolderReader(*this).read(path);
  return options.root && !options.raw ? under_root(*exported, *options.root) : *std::move(exported);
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

}  // namespace weightcast
