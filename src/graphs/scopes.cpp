#include "graphs/scopes.h"

#include <vector>

#include "core/text/pattern.h"

namespace weightcast::graphs {
namespace {

/// "/blocks.0/seq/seq.1/seq.1.0/MatMul": the children of a Sequential repeat its name.
Scope from_path(std::string_view path) {
  // OpenVINO adds steps of its own to the name of an ONNX node that it takes apart.
  static const Pattern steps(R"(^(.*?)/([A-Z][A-Za-z0-9]*)(_\w+)?(/[A-Z]\w*)?$)");
  const auto groups = steps.groups_in(path);
  if (!groups) return {};
  std::vector<std::string_view> modules;
  for (path = groups->front(); !path.empty();) {
    const std::string_view name = path.substr(1, path.find('/', 1) - 1);
    path.remove_prefix(name.size() + 1);
    if (!modules.empty() && name.starts_with(std::string(modules.back()) + ".")) modules.pop_back();
    modules.push_back(name);
  }
  Scope scope{Exporter::torchscript};
  for (const std::string_view name : modules) scope.module = child_of(scope.module, name);
  return scope;
}

/// When OpenVINO takes these ONNX operators apart, only the last piece gets the node's name.
Scope from_last_piece(const Net& net, const Node* node) {
  static const Pattern piece(R"(^(MVN|Multiply|\w*BackpropData)_\d+$)");
  static const Pattern whole(R"(^/(.*/)?(LayerNormalization|ConvTranspose)(_\d+)?$)");
  for (int step = 0; step < 2 && piece.found_in(node->name); ++step) {
    if (node->outputs.size() != 1 || node->outputs.front() == none) break;
    const std::vector<Use>& uses = net.edges[node->outputs.front()].uses;
    if (uses.size() != 1) break;
    node = &net.nodes[uses.front().node];
    if (node->op == "Add" && whole.found_in(node->name)) return from_path(node->name);
  }
  return {};
}

}  // namespace

Scope scope_of(const Net& net, const Node& node) {
  // A Python list that ends in the module and the call: "['', 'blocks.0', 'linear_3']".
  static const Pattern dynamo(R"('([^']*)', '_*(\w+?)(_\d+)?'\]$)");
  if (const auto groups = dynamo.groups_in(node.text("pkg.torch.onnx.name_scopes"))) {
    return {Exporter::dynamo, std::string((*groups)[0]), std::string((*groups)[1])};
  }
  // "__module.blocks.0/aten::linear/MatMul".
  static const Pattern openvino(R"(^(?:__module\.?([^/]*)/)?(?:aten|prim|ov_ext)::_*(\w+)/)");
  if (const auto groups = openvino.groups_in(node.name)) {
    return {Exporter::openvino, std::string((*groups)[0]), std::string((*groups)[1])};
  }
  return node.name.starts_with('/') ? from_path(node.name) : from_last_piece(net, &node);
}

std::string_view parent_of(std::string_view name) {
  const std::size_t dot = name.rfind('.');
  return name.substr(0, dot == std::string_view::npos ? 0 : dot);
}

std::string_view leaf_of(std::string_view name) { return name.substr(name.rfind('.') + 1); }

std::string child_of(std::string_view parent, std::string_view leaf) {
  return std::string(parent).append(parent.empty() ? "" : ".").append(leaf);
}

}  // namespace weightcast::graphs
