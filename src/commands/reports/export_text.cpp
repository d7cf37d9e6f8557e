// The part of `inspect`'s text that describes ONNX and OpenVINO graphs.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "commands/reports/text.h"
#include "core/text/text.h"

namespace weightcast::commands {
namespace {

/// The list of ports is cut short, since a decoder has two inputs and outputs for every layer.
constexpr std::size_t most_ports = 12;

void add_ports(const std::string& label, const std::vector<Port>& ports, Table& table) {
  for (std::size_t i = 0; i < ports.size(); ++i) {
    if (i == most_ports) {
      return table.add({label, fmt::format("and {} more, shown by --json", ports.size() - i)});
    }
    const Port& port = ports[i];
    table.add({label, fmt::format("{}: {}{}", port.name, to_text(port),
                                  port.is_optional ? ", optional" : "")});
  }
}

std::string versions_text(const GraphInfo& graph) {
  std::vector<std::string> versions{fmt::format("IR {}", graph.ir_version)};
  for (const auto& [domain, version] : graph.opsets) {
    versions.push_back(fmt::format("{} {}", domain.empty() ? "opset" : domain, version));
  }
  return fmt::to_string(fmt::join(versions, ", "));
}

}  // namespace

std::string graphs_text(const Export& exported) {
  std::string text;
  for (const GraphInfo& graph : exported.graphs) {
    Table table("<<");
    table.add({"  file", path_text(graph.path)});
    table.add({"  versions", versions_text(graph)});
    if (!graph.producer.empty()) table.add({"  producer", graph.producer});
    if (!graph.transformers_version.empty()) {
      table.add({"  transformers", graph.transformers_version});
    }
    if (graph.format == "openvino") {
      table.add({"  runtime", "ACTIVATIONS_SCALE_FACTOR is " +
                                  graph.activations_scale_factor.value_or("not set")});
    }
    add_ports("  input", graph.inputs, table);
    add_ports("  output", graph.outputs, table);
    text += fmt::format("\ngraph {}{}\n{}", printable(graph.part),
                        graph.role.empty() ? "" : " (" + graph.role + ")", table.text());
  }
  return text;
}

}  // namespace weightcast::commands
