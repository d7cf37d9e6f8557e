#include "convert/plan_graph_data.h"

#include <algorithm>
#include <map>
#include <set>

#include "core/fail.h"
#include "core/text/text.h"
#include "formats/table.h"
#include "graphs/graph.h"
#include "io/files.h"
#include "io/input.h"
#include "open/opening.h"

namespace weightcast {
namespace fs = std::filesystem;
namespace {

using Paths = std::vector<fs::path>;

/// Compares folder entries and not files, since replacing one link leaves the others as they were.
bool is_same_place(const fs::path& a, const fs::path& b) {
  return a.filename() == b.filename() && io::is_same_file(a.parent_path(), b.parent_path());
}

bool writes(const Plan& plan, const fs::path& path) {
  return std::ranges::any_of(
      plan.files, [&](const PlannedFile& file) { return is_same_place(file.path, path); });
}

/// The data files that a graph names; nothing if the graph is damaged.
std::optional<Paths> data_of(const fs::path& graph) try {
  // `open` is avoided, because it would make the old output an input that may not be replaced.
  const OpenOptions as_stored{.raw = true};
  const Context quiet;
  const Model model = Opening{as_stored, quiet}.at(graph);
  return model.origin.graphs.empty() ? Paths() : model.origin.graphs.front()->info.data_files;
} catch (const Error&) {
  return std::nullopt;
}

/// The data files of each ONNX graph in the folders where the plan replaces something.
std::map<fs::path, std::optional<Paths>> graphs_around(const Plan& plan) {
  std::set<fs::path> folders;
  for (const PlannedFile& file : plan.files) {
    if (io::exists(file.path)) folders.insert(file.path.parent_path());
  }
  std::map<fs::path, std::optional<Paths>> graphs;
  for (const fs::path& folder : folders) {
    for (const std::string& name : io::list_folder(folder)) {
      const fs::path path = folder / path_from_text(name);
      if (path.extension() == ".onnx") graphs.emplace(path, data_of(path));
    }
  }
  return graphs;
}

/// Whether a data file is a model in its own right, as a safetensors file that a graph points into
/// is.
bool is_a_model(const fs::path& data) {
  const Format* format = format_by_extension(path_text(data.extension()));
  return format != nullptr && format == format_by_content(head_of(*io::open_file(data)));
}

}  // namespace

void plan_graph_data(const Origin& source, Plan& plan) {
  std::map<fs::path, std::optional<Paths>> graphs = graphs_around(plan);
  for (const auto& graph : source.graphs) {
    // A source graph that the plan replaces is in the map already, under the output's spelling of
    // its path.
    if (!writes(plan, graph->info.path)) graphs[graph->info.path] = graph->info.data_files;
  }

  Paths needed;
  Paths orphans;
  bool knows_all = true;
  for (const auto& [graph, files] : graphs) {
    const bool stays = !writes(plan, graph);
    knows_all = knows_all && (files || !stays);
    for (const fs::path& data : files.value_or(Paths())) {
      if (stays && (writes(plan, data) || writes(plan, io::local_files().real_path(data)))) {
        fail<UsageError>("{} holds the weights of {}, and would be replaced; choose another name",
                         path_label(data), path_label(graph));
      }
      if (!writes(plan, data)) (stays ? needed : orphans).push_back(data);
    }
  }
  if (!knows_all) return;

  std::vector<std::string> removed;
  for (const fs::path& data : orphans) {
    const auto is_this = [&](const fs::path& other) { return io::is_same_file(other, data); };
    if (std::ranges::any_of(needed, is_this) || std::ranges::any_of(plan.superseded, is_this) ||
        is_a_model(data)) {
      continue;
    }
    plan.superseded.push_back(data);
    removed.push_back(path_text(data.filename()));
  }
  if (removed.empty()) return;
  plan.notes.add(
      fmt::format("only the old graph needs {}, which --force deletes", quote_some(removed)));
}

}  // namespace weightcast
