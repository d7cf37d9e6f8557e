#include "commands/export_report.h"

#include "core/text/text.h"

namespace weightcast {
namespace {

/// A dimension is a number, the name of a dynamic one, or null.
Json report_of(const std::vector<Port>& ports) {
  Json list = Json::array();
  for (const Port& port : ports) {
    Json shape = port.shape ? Json::array() : Json();
    for (const Dimension& each : port.shape.value_or(std::vector<Dimension>())) {
      shape.push_back(each.size ? Json(*each.size) : or_null(each.name));
    }
    list.push_back({{"name", port.name},
                    {"dtype", or_null(port.type)},
                    {"shape", shape},
                    {"aliases", port.aliases},
                    {"optional", port.is_optional}});
  }
  return list;
}

}  // namespace

Json report_of(const Export& exported) {
  if (exported.graphs.empty()) return {};
  Json graphs = Json::array();
  for (const GraphInfo& graph : exported.graphs) {
    graphs.push_back(
        {{"part", graph.part},
         {"role", or_null(graph.role)},
         {"format", graph.format},
         {"path", path_text(graph.path)},
         {"inputs", report_of(graph.inputs)},
         {"outputs", report_of(graph.outputs)},
         {"ir_version", graph.ir_version},
         {"opsets", graph.opsets},
         {"producer", or_null(graph.producer)},
         {"transformers_version", or_null(graph.transformers_version)},
         {"activations_scale_factor", or_null(graph.activations_scale_factor.value_or(""))}});
  }
  return {{"task", or_null(exported.task)},
          {"optimum_class", or_null(exported.optimum_class)},
          {"graphs", graphs}};
}

}  // namespace weightcast
