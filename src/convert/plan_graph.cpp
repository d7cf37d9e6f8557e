#include "convert/plan_graph.h"

#include <algorithm>
#include <functional>

#include "convert/destination.h"
#include "convert/plan_graph_data.h"
#include "convert/prepare.h"
#include "convert/withhold.h"
#include "core/fail.h"
#include "core/stored_tensor.h"
#include "core/text/redactor.h"
#include "core/text/text.h"
#include "graphs/exports.h"
#include "graphs/store.h"
#include "io/input.h"
#include "open/open_graph.h"

namespace weightcast {
namespace fs = std::filesystem;
namespace {

const graphs::GraphFormat* format_asked(const fs::path& output, const ConvertOptions& options) {
  return graphs::graph_format_by_name(options.format.empty() ? path_text(output.extension())
                                                             : options.format);
}

void check_format(const Model& model, const graphs::GraphFormat& asked) {
  const Origin& origin = model.origin;
  require_graph(origin);
  if (asked.name == origin.format) return;
  fail<UnsupportedError>(
      "{} is {}, and weightcast does not translate a graph's operators to {}{}",
      path_label(origin.path), origin.format, asked.name,
      asked.name == "openvino" ? "; OpenVINO reads ONNX as it is, and its ovc converts it" : "");
}

class GraphPlanner {
 public:
  GraphPlanner(Conversion conversion, const fs::path& output, const ConvertOptions& options,
               const Context& context)
      : model_(std::move(conversion.model)),
        graph_name_(path_from_text(options.graph_name)),
        types_(options),
        unset_(Pattern::any_glob(options.unset)) {
    plan_.input = model_.origin.path;
    plan_.format = model_.origin.format;
    plan_.folder = !output.has_filename();
    plan_.output = plan_.folder ? output.parent_path() : output;
    plan_.force = options.force;
    plan_.merges = std::move(conversion.merges);
    plan_.notes = std::move(conversion.notes);
    plan_.notes.remove(Notes::Kind::listing);
    withhold(model_, options.unset, plan_, context);
  }

  Plan run() && {
    if (plan_.output.empty()) fail<UsageError>("the output has no name");
    plan_.folder ? add_folder() : add_graph(only_graph(), plan_.output);
    redactor_.report(plan_.notes);
    plan_graph_data(model_.origin, plan_);
    io::check(destination_of(plan_));
    return std::move(plan_);
  }

 private:
  const Graph& only_graph() const {
    const std::vector<std::string> parts = graphs::parts_with_weights(model_.origin);
    if (parts.size() > 1) {
      fail<UsageError>(
          "{} holds several graphs; pick one of {} with --component, or end the output with / to "
          "write a folder",
          path_label(plan_.input), fmt::join(parts, ", "));
    }
    return *model_.origin.graphs.front();
  }

  void add_folder() {
    for (const SideFile& file : model_.side_files) add_plain_file(file.path, file.bytes);
    for (const auto& graph : model_.origin.graphs) {
      if (!graph->config_place.empty()) {
        add_plain_file(graph->config_place, byte_tensor(config_of(*graph).value_or("")));
      }
      fs::path place = graph->place.empty() ? graph->info.path.filename() : graph->place;
      if (!graph_name_.empty() && graph.get() == &only_graph()) {
        if (graph_name_.has_parent_path() || graph_name_.extension() != place.extension()) {
          fail<UsageError>("the graph's name must end in {} and have no folder, unlike {}",
                           path_label(place.extension()), path_label(graph_name_));
        }
        place = graph_name_;
      }
      add_graph(*graph, plan_.output / place);
    }
  }

  const std::optional<std::string>& config_of(const Graph& graph) const {
    const auto own = std::ranges::find(model_.components, graph.info.part, &Component::name);
    return own == model_.components.end() ? model_.config : own->config;
  }

  std::optional<std::string> text_to_keep(std::string_view key, std::string_view value) {
    if (unset_.found_in(key)) return std::nullopt;
    return model_.origin.is_raw ? std::string(value) : redactor_.clean(key, value);
  }

  void add_plain_file(const fs::path& place, const Tensor& bytes) {
    if (std::ranges::count(plan_.files, plan_.output / place, &PlannedFile::path) > 0) return;
    plan_.files.push_back({plan_.output / place, bytes.bytes(), {{0, bytes}}});
  }

  void add_graph(const Graph& graph, const fs::path& path) {
    graphs::GraphLayout layout =
        graphs::lay_out(graph, model_, types_,
                        {.file_name = path_text(path.filename()),
                         .keep_text = std::bind_front(&GraphPlanner::text_to_keep, this)});
    for (PlannedTensor& tensor : layout.tensors) {
      tensor.file += plan_.files.size();
      plan_.tensors.push_back(std::move(tensor));
    }
    plan_.patched.insert(plan_.patched.end(), layout.patched.begin(), layout.patched.end());
    for (PlannedFile& file : layout.files) {
      file.path = path.parent_path() / file.path;
      plan_.files.push_back(std::move(file));
    }
    // The old graph is removed first, so that no interruption leaves it pointing into the new data.
    if (layout.files.size() > 1 && io::exists(path)) plan_.superseded.push_back(path);
    plan_.notes.add_all(layout.notes, graph.prefix.empty() ? "" : printable(graph.info.part));
  }

  Model model_;
  fs::path graph_name_;
  graphs::GraphTypes types_;
  Pattern unset_;
  Redactor redactor_;
  Plan plan_;
};

}  // namespace

std::string graph_format_asked(const fs::path& output, const ConvertOptions& options) {
  const graphs::GraphFormat* format = format_asked(output, options);
  return format == nullptr ? "" : std::string(format->name);
}

bool writes_graphs(const Model& model, const fs::path& output, const ConvertOptions& options) {
  const bool keeps_format = !output.has_filename() && options.format.empty() &&
                            options.target.empty() && options.layout.empty();
  return format_asked(output, options) != nullptr || (keeps_format && !model.origin.graphs.empty());
}

Plan plan_graphs(const Model& model, const fs::path& output, const ConvertOptions& options,
                 const Context& context) {
  if (const graphs::GraphFormat* asked = format_asked(output, options)) check_format(model, *asked);
  if (model.origin.is_raw && (!options.type.empty() || !options.rules.empty())) {
    fail<UsageError>("--raw only copies, so it goes with neither --type nor --rule");
  }
  Conversion conversion = prepare(model, options, {Sink::Kind::graph}, context);
  return GraphPlanner(std::move(conversion), output, options, context).run();
}

}  // namespace weightcast
