// Opens a folder of exported ONNX or OpenVINO graphs: finds them, picks variants, and joins them
// into one model.

#include <algorithm>
#include <tuple>

#include "core/fail.h"
#include "core/text/text.h"
#include "graphs/exports.h"
#include "graphs/graph.h"
#include "io/confined.h"
#include "open/folders/file_names.h"
#include "open/folders/side_file_walk.h"
#include "open/open_graph.h"

namespace weightcast {
namespace fs = std::filesystem;
namespace {

struct Found {
  fs::path place;
  std::string part;
  std::string variant;
  const graphs::GraphFormat* format;
};

class ExportReader {
 public:
  ExportReader(const Opening& opening, fs::path root)
      : opening_(opening),
        files_(opening.files),
        root_(std::move(root)),
        is_pipeline_(files_.exists(root_ / "model_index.json")) {}

  std::optional<Model> read() {
    search();
    const bool has_model = std::ranges::any_of(
        found_, [](const Found& each) { return !graphs::is_tokenizer(each.part); });
    if (!opening_.graph && (has_other_weights_ || !has_model)) return std::nullopt;
    std::string wanted =
        opening_.graph && !opening_.graph->empty() ? *opening_.graph : opening_.options.component;
    if (const graphs::GraphFormat* format =
            graphs::graph_format_by_name(opening_.graph.value_or(""))) {
      std::erase_if(found_, [&](const Found& each) { return each.format != format; });
      if (found_.empty()) fail<UsageError>("{} holds no {} graph", path_label(root_), format->name);
      wanted = opening_.options.component;
    }
    if (!wanted.empty()) return assemble({pick(wanted)}, true);
    if (found_.empty()) fail<UsageError>("{} holds no ONNX or OpenVINO graph", path_label(root_));
    return assemble(choose(), false);
  }

 private:
  void search() {
    if (!is_pipeline_) look_in({}, "");
    // Repositories keep exports beside the checkpoint, in a folder named after the format.
    const bool looks_deeper = found_.empty();
    for (const std::string& name : files_.list(root_)) {
      const fs::path folder = path_from_text(name);
      const bool is_of_format = looks_deeper && graphs::graph_format_by_name(name) != nullptr;
      if (name.starts_with('.') || !(is_pipeline_ || is_of_format) ||
          !files_.is_folder(root_ / folder)) {
        continue;
      }
      look_in(folder, is_pipeline_ ? name : "");
    }
  }

  bool is_graph(const fs::path& place) const {
    const graphs::GraphFormat* format = graphs::graph_format_by_name(path_text(place.extension()));
    return format != nullptr && files_.is_file(root_ / place) &&
           (format->name != "openvino" || files_.exists((root_ / place).replace_extension(".bin")));
  }

  void look_in(const fs::path& folder, const std::string& component) {
    for (const std::string& name : files_.list(root_ / folder)) {
      const fs::path place = folder / path_from_text(name);
      if (name.starts_with('.')) continue;
      if (is_graph(place)) {
        auto [stem, variant] = graphs::parse_graph_name(place);
        if (!component.empty()) {
          stem = stem == "model" ? component : fmt::format("{}/{}", component, stem);
        }
        found_.push_back(
            {place, stem, variant, graphs::graph_format_by_name(path_text(place.extension()))});
      } else if (parse_file_name(name) && !is_training_state(name) && !is_data(place) &&
                 component != "safety_checker") {
        // The safety checker is never exported, so its weights do not make the folder a checkpoint.
        has_other_weights_ = true;
      }
    }
  }

  /// Whether a file that is named like weights belongs to a graph.
  bool is_data(const fs::path& place) const {
    return place.extension() == ".bin" && (is_graph(fs::path(place).replace_extension(".xml")) ||
                                           is_graph(fs::path(place).replace_extension(".onnx")));
  }

  /// Picks one file for each part, all in one format.
  std::vector<Found> choose() {
    const std::string& variant = opening_.options.variant;
    if (!variant.empty() && std::ranges::count(found_, variant, &Found::variant) == 0) {
      fail<UsageError>("{} has no graph of the variant {}", path_label(root_), quote(variant));
    }
    std::vector<Found> ranked = found_;
    std::ranges::stable_sort(ranked, {}, [&](const Found& each) {
      return std::tuple(graphs::is_tokenizer(each.part), each.variant != variant,
                        !each.variant.empty(), each.format);
    });
    std::vector<Found> chosen;
    std::vector<std::string> others;
    for (const Found& each : ranked) {
      const bool is_kin = each.format == ranked.front().format || graphs::is_tokenizer(each.part);
      if (is_kin && std::ranges::count(chosen, each.part, &Found::part) == 0) {
        chosen.push_back(each);
      } else {
        others.push_back(each.place.generic_string());
      }
    }
    if (!others.empty()) {
      notes_.add("left out other variants and formats: " + quote_some(others));
    }
    return chosen;
  }

  Found pick(const std::string& wanted) {
    const fs::path place = path_from_text(wanted).lexically_normal();
    for (const Found& each : found_) {
      if (each.place == place) return each;
    }
    for (const Found& each : found_) {
      if (each.place.filename() == place && !is_pipeline_) return each;
    }
    std::vector<std::string> parts;
    for (const Found& each : found_.empty() ? found_ : choose()) {
      if (each.part == wanted) return each;
      parts.push_back(each.part);
    }
    if (io::stays_in_folder(path_text(place)) && files_.is_file(root_ / place)) {
      return {place, graphs::parse_graph_name(place).stem, "", nullptr};
    }
    fail_choice(wanted, parts, "{} has no graph {}; it has {}", path_label(root_), quote(wanted),
                parts.empty() ? "none" : printable(fmt::to_string(fmt::join(parts, ", "))));
  }

  Model assemble(const std::vector<Found>& chosen, bool is_picked) {
    const auto models = std::ranges::count_if(
        chosen, [](const Found& each) { return !graphs::is_tokenizer(each.part); });
    const bool is_bundle = !is_picked && (is_pipeline_ || models > 1);
    // A component that is taken out of a pipeline is a folder of its own.
    const fs::path top =
        is_picked && is_pipeline_ ? chosen.front().place.parent_path() : fs::path();
    Model whole;
    whole.origin.notes = notes_;
    const io::ConfinedFiles around(files_, root_, root_ / chosen.front().place);
    if (!is_pipeline_ || is_picked) whole.config = read_config(root_ / top, around);
    for (const Found& each : chosen) add_graph(each, is_bundle, top, whole);
    whole.side_files = side_files_under(around, root_ / top, [&](const fs::path& place) {
      return is_side_file(top / place, !place.has_parent_path());
    });
    if (is_picked && is_pipeline_) whole.origin.component = chosen.front().part;
    return whole;
  }

  void add_graph(const Found& found, bool is_bundle, const fs::path& top, Model& whole) {
    Model part = opening_.file(root_ / found.place);
    if (part.origin.graphs.empty()) {
      fail<FormatError>("{} is {}, and not a graph", path_label(root_ / found.place),
                        part.origin.format);
    }
    Graph graph = *part.origin.graphs.front();
    GraphInfo& info = graph.info;
    info.part = found.part;
    graph.place = top.empty() ? found.place : found.place.filename();
    const bool has_weights = !graphs::is_tokenizer(found.part);
    // A lone graph can do without a damaged config, but a pipeline runs by the settings in it.
    if (is_pipeline_ && !info.config) read_config(root_ / found.place.parent_path(), files_);
    if (is_bundle || !has_weights) graph.prefix = found.part + "/";
    if (is_bundle && has_weights) {
      whole.components.push_back(
          {found.part, part.metadata, info.config ? info.config : whole.config});
    } else if (has_weights) {
      whole.metadata = part.metadata;
    }
    if (!info.config || (!is_bundle && whole.config)) adopt_config(whole.config, info);
    // The Model holds this config and a conversion writes it from there, so it is no side file.
    if (has_weights && (is_bundle ? is_pipeline_ && info.config : whole.config.has_value())) {
      graph.config_place = (is_bundle ? graph.place.parent_path() : fs::path()) / "config.json";
      claimed_.insert((root_ / top / graph.config_place).lexically_normal());
    }
    for (NamedTensor entry : part.tensors()) {
      entry.name.insert(0, graph.prefix);
      whole.add(std::move(entry));
    }
    Origin& origin = whole.origin;
    if (origin.format.empty()) origin.format = part.origin.format;
    for (const fs::path& file : part.origin.files) {
      origin.files.push_back(file);
      claimed_.insert(file.lexically_normal());
    }
    origin.notes.add_all(part.origin.notes, is_bundle ? printable(found.part) : "");
    origin.graphs.push_back(std::make_shared<Graph>(std::move(graph)));
  }

  bool is_side_file(const fs::path& place, bool is_at_top) const {
    const std::string name = path_text(place.filename());
    if (is_other_weights(name) || is_graph(place) ||
        claimed_.contains((root_ / place).lexically_normal())) {
      return false;
    }
    if (!parse_file_name(name)) return true;
    // A model of its own beside the graphs, such as a safety checker or a Dense layer, goes along.
    const fs::path folder = place.parent_path();
    const auto is_here = [&](const Found& each) { return each.place.parent_path() == folder; };
    return !is_at_top && std::ranges::none_of(found_, is_here) &&
           files_.exists(root_ / folder / "config.json") &&
           !path_text(folder).starts_with("checkpoint");
  }

  const Opening& opening_;
  const io::Files& files_;
  fs::path root_;
  bool is_pipeline_;
  bool has_other_weights_ = false;
  std::vector<Found> found_;
  std::set<fs::path> claimed_;
  Notes notes_;
};

}  // namespace

std::optional<Model> open_export(const Opening& opening, const fs::path& folder) {
  return ExportReader(opening, folder).read();
}

}  // namespace weightcast
