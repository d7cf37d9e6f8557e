#include "open/open_graph.h"

#include <algorithm>

#include "core/fail.h"
#include "core/text/json.h"
#include "core/text/text.h"
#include "graphs/exports.h"
#include "graphs/listing.h"
#include "io/confined.h"

namespace weightcast {
namespace fs = std::filesystem;
namespace {

/// Some exporters write a file for each tensor, which is more than a process may keep open.
constexpr std::size_t most_open_files = 32;

/// Refuses a name that leaves the graph's folder. Only the text is judged, since in the Hub's cache
/// every file is a link that leads out of its folder.
fs::path inside_folder(const std::string& name) {
  if (!io::stays_in_folder(name)) {
    fail<FormatError>("its data is said to be in {}, which is not inside the graph's folder",
                      quote(name));
  }
  return path_from_text(name).lexically_normal();
}

/// A config beside a graph only describes it, so a damaged one is no reason to refuse the graph.
std::optional<std::string> config_beside(const Opening& opening, const fs::path& path) {
  try {
    return read_config(path.parent_path(), opening.files);
  } catch (const FormatError& error) {
    opening.context.warn(error.what());
    return std::nullopt;
  }
}

GraphInfo info_of(const Opening& opening, const fs::path& path, const graphs::GraphFile& file,
                  const graphs::GraphFormat& format) {
  GraphInfo info = file.info;
  info.format = format.name;
  info.path = path;
  for (fs::path& data : info.data_files) data = path.parent_path() / data;
  info.part = graphs::parse_graph_name(path).stem;
  const std::string folder = path_text(path.parent_path().filename());
  info.role = graphs::role_of(info.part == "model" ? folder : info.part);
  adopt_config(config_beside(opening, path), info);
  return info;
}

}  // namespace

void adopt_config(const std::optional<std::string>& text, GraphInfo& info) {
  info.config = text;
  if (!text || !info.transformers_version.empty()) return;
  const Json config = parse_python_json(*text);
  const Json& version = field_of(config, "transformers_version");
  if (version.is_string()) info.transformers_version = version.get<std::string>();
}

Model open_graph_file(const Opening& opening, const fs::path& path, const SharedBytes& bytes,
                      const graphs::GraphFormat& format) {
  const io::Files& files = opening.files;
  std::map<fs::path, SharedBytes> opened;
  const auto beside = [&](const std::string& name) {
    const fs::path relative = inside_folder(name);
    SharedBytes& data = opened[relative];
    if (data) return data;
    const fs::path whole = path.parent_path() / relative;
    if (!files.exists(whole)) {
      fail<FormatError>("its weights are in {}, which is missing", path_label(whole));
    }
    return data = opened.size() > most_open_files ? files.open_lazily(whole) : files.open(whole);
  };
  const auto file = format.read({bytes, path_text(path.filename()), beside});
  for (const auto& [name, data] : opened) file->info.data_files.push_back(name);

  auto graph = std::make_shared<Graph>(Graph{&format, file, info_of(opening, path, *file, format)});
  Model model;
  if (opening.options.raw) {
    model = graphs::stored_constants(*graph);
  } else if (!graphs::is_tokenizer(graph->info.part)) {
    model = graphs::list_weights(*graph);
    for (const NamedTensor& entry : file->unreadable) {
      if (model.find(entry.name) == nullptr) model.add(entry);
    }
  }
  model.metadata = file->metadata;
  Origin& origin = model.origin;
  origin.format = format.name;
  origin.files = graph->info.data_files;
  origin.files.insert(origin.files.begin(), path);
  origin.graphs = {std::move(graph)};
  return model;
}

void require_graph(const Origin& origin) {
  if (!origin.graphs.empty()) return;
  fail<UsageError>(
      "{0} is {1}, and not an ONNX or OpenVINO graph; to put its weights in an exported one, name "
      "that in its place and add --weights {0}",
      path_label(origin.path), origin.format);
}

Model open_graphs(const fs::path& path, std::string_view file, const OpenOptions& options,
                  const Context& context) {
  Opening opening{options, context};
  opening.graph = file;
  Model model = opening.any(path);
  require_graph(model.origin);
  return model;
}

}  // namespace weightcast
