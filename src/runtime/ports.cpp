#include "runtime/ports.h"

#include <algorithm>
#include <charconv>
#include <limits>

#include "core/fail.h"
#include "core/text/text.h"

namespace weightcast::runtime {
namespace {

std::size_t index_in(const std::vector<Port>& ports, std::string_view name, std::string_view kind) {
  const Port* port = find_port(ports, name);
  if (port == nullptr) {
    fail<UsageError>("there is no {} {}; the graph has:{}", kind, quote(name), port_lines(ports));
  }
  return static_cast<std::size_t>(port - ports.data());
}

bool admits(const Dimension& dimension, std::uint64_t size) {
  if (dimension.size) return size == *dimension.size;
  const std::string_view range = dimension.name;
  const std::size_t dots = range.find("..");
  if (dots == std::string_view::npos) return true;
  std::uint64_t least = 0;
  std::uint64_t most = std::numeric_limits<std::uint64_t>::max();
  std::from_chars(range.data(), range.data() + dots, least);
  std::from_chars(range.data() + dots + 2, range.data() + range.size(), most);
  return size >= least && size <= most;
}

}  // namespace

GraphInfo find_graph(const Model& graphs, std::string_view part) {
  std::vector<GraphInfo> all = describe_export(graphs).graphs;
  const std::string place = path_label(graphs.origin.path);
  if (all.empty()) fail<UsageError>("{} is not an ONNX or OpenVINO graph", place);
  std::vector<std::string> parts;
  for (GraphInfo& graph : all) {
    if (part.empty() ? all.size() == 1 : graph.part == part) return std::move(graph);
    parts.push_back(printable(graph.part));
  }
  fail<UsageError>("{} has {}; pick one with --file: {}", place,
                   part.empty() ? counted(all.size(), "graph") : "no graph " + quote(part),
                   fmt::join(parts, ", "));
}

const Port* find_port(const std::vector<Port>& ports, std::string_view name) {
  auto found = std::ranges::find(ports, name, &Port::name);
  if (found == ports.end()) {
    found = std::ranges::find_if(
        ports, [&](const Port& port) { return std::ranges::count(port.aliases, name) > 0; });
  }
  return found == ports.end() ? nullptr : &*found;
}

std::size_t input_index(const GraphInfo& graph, std::string_view name) {
  return index_in(graph.inputs, name, "input");
}

std::size_t output_index(const GraphInfo& graph, std::string_view name) {
  return index_in(graph.outputs, name, "output");
}

bool is_tensor(const Port& port) { return port.type.empty() || find_dtype(port.type); }

bool fits(const Port& port, const Shape& shape) {
  return !port.shape || std::ranges::equal(*port.shape, shape, admits);
}

void make_static(Port& input, const Shape& shape) {
  if (!fits(input, shape)) {
    fail<UsageError>("input {} cannot be fixed at {}: it is {}", quote(input.name),
                     shape_text(shape), to_text(input));
  }
  input.shape.emplace();
  for (const std::uint64_t size : shape) input.shape->push_back({size});
}

std::vector<BoundInput> bind_inputs(const GraphInfo& graph, const Model& inputs) {
  std::vector<BoundInput> bound;
  std::vector<bool> is_given(graph.inputs.size());
  for (const NamedTensor& given : inputs.tensors()) {
    const std::size_t index = input_index(graph, given.name);
    const Port& port = graph.inputs[index];
    if (is_given[index]) fail<UsageError>("input {} is given twice", quote(port.name));
    is_given[index] = true;
    const bool has_type = port.type == name_of(given.tensor.dtype());
    if (!has_type || !fits(port, given.tensor.shape())) {
      fail<UsageError>("input {} has the wrong {}: it is {} {}, and the graph expects {}",
                       quote(given.name), has_type ? "shape" : "type",
                       name_of(given.tensor.dtype()), shape_text(given.tensor.shape()),
                       printable(to_text(port)));
    }
    bound.push_back({index, given.tensor});
  }
  std::vector<Port> missing;
  for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
    if (!is_given[i] && !graph.inputs[i].is_optional) missing.push_back(graph.inputs[i]);
  }
  if (!missing.empty()) fail<UsageError>("the graph also needs:{}", port_lines(missing));
  return bound;
}

std::string port_lines(const std::vector<Port>& ports) {
  std::string lines;
  for (const Port& port : ports) {
    lines += fmt::format("\n  {}: {}{}", printable(port.name), printable(to_text(port)),
                         port.is_optional ? " (optional)" : "");
  }
  return lines;
}

}  // namespace weightcast::runtime
