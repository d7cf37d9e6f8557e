#include "graphs/operators.h"

#include <algorithm>
#include <array>

#include "core/fail.h"
#include "core/text/pattern.h"
#include "core/text/text.h"
#include "graphs/scopes.h"

namespace weightcast::graphs {
namespace {

using enum Duty;

struct Row {
  std::string_view op;
  std::size_t input;
  Purpose purpose;
};

constexpr Purpose bias{vector, "bias"};
constexpr Purpose gain{vector, "weight"};

constexpr auto rows = std::to_array<Row>({
    {"MatMul", 1, {matrix, "weight", 1}},
    {"MatMulInteger", 1, {matrix, "weight", 1}},
    {"MatMulNBits", 1, {matrix, "weight", 1}},
    {"MatMulNBits", 5, bias},
    {"Gemm", 1, {matrix, "weight", 1}},
    {"Gemm", 2, bias},
    {"Gather", 0, {table, "weight"}},
    {"Conv", 1, {kernel, "weight"}},
    {"Conv", 2, bias},
    {"ConvInteger", 1, {kernel, "weight"}},
    {"ConvTranspose", 1, {kernel, "weight", 1}},
    {"ConvTranspose", 2, bias},
    {"Convolution", 1, {kernel, "weight"}},
    {"ConvolutionBackpropData", 1, {kernel, "weight", 1}},
    {"GroupConvolution", 1, {kernel, "weight", 0, true}},
    {"GroupConvolutionBackpropData", 1, {kernel, "weight", 0, true}},
    {"LayerNormalization", 1, gain},
    {"LayerNormalization", 2, bias},
    {"RMSNormalization", 1, gain},
    {"SimplifiedLayerNormalization", 1, gain},
    {"GroupNormalization", 1, gain},
    {"GroupNormalization", 2, bias},
    {"InstanceNormalization", 1, gain},
    {"InstanceNormalization", 2, bias},
    {"BatchNormalization", 1, gain},
    {"BatchNormalization", 2, bias},
    {"BatchNormalization", 3, {vector, "running_mean"}},
    {"BatchNormalization", 4, {vector, "running_var"}},
    {"PRelu", 1, gain},
    {"PReLU", 1, gain},
});

struct Obstacle {
  std::string_view domain;
  const char* ops;
  std::string_view reason;
};

constexpr auto obstacles = std::to_array<Obstacle>({
    {"", "FakeQuantize|FakeConvert|QuantizeLinear|QLinear\\w+",
     "holds ranges that were calibrated on the old weights"},
    {"", "MatMulInteger|ConvInteger", "takes weights that are quantized for it"},
    {"com.microsoft", "Q\\w+|MatMulInteger\\w*|DynamicQuantize\\w+|MatMulBnb4|GatherBlockQuantized",
     "takes weights that are quantized for it"},
    {"com.microsoft", "(Packed|Decoder\\w*|Longformer)?Attention|Nhwc\\w*Conv|MoE",
     "takes weights in a layout of its own"},
});

bool is_product(const Node& node) { return node.op == "Mul" || node.op == "Multiply"; }

const Node* producer_of(const Net& net, const Node& node, std::size_t input) {
  const std::size_t edge = node.input(input);
  const std::size_t index = edge == none ? none : net.edges[edge].producer;
  return index == none ? nullptr : &net.nodes[index];
}

/// Finds the node whose result this sum or product takes, if both come from the same PyTorch call.
const Node* layer_before(const Net& net, Use use) {
  constexpr int most_steps = 4;
  const Node& node = net.nodes[use.node];
  const Scope scope = scope_of(net, node);
  const Node* before = producer_of(net, node, 1 - use.input);
  for (int step = 0; step < most_steps && before != nullptr; ++step) {
    const Scope other = scope_of(net, *before);
    if (!scope.is_known() || other.module != scope.module || other.function != scope.function) {
      break;
    }
    const bool passes_on = before->op == "Reshape" || before->op == "Cast" ||
                           before->op == "Convert" || (is_product(*before) && !is_product(node));
    if (!passes_on) return before;
    before = producer_of(net, *before, 0);
  }
  return nullptr;
}

Purpose of_arithmetic(const Net& net, Use use) {
  static const Pattern norms("^(MVN|InstanceNormalization)$");
  static const Pattern layers("^(MatMul(NBits)?|(Group)?Conv(olution)?(BackpropData|Transpose)?)$");
  static const Pattern norm_module("(?i)norm[^.]*$");
  const Node& node = net.nodes[use.node];
  if (const Node* before = layer_before(net, use)) {
    if (norms.found_in(before->op)) return is_product(node) ? gain : bias;
    if (layers.found_in(before->op) && !is_product(node)) return bias;
  }
  // transformers writes an RMSNorm as `self.weight * x`. Norms that add 1 to the weight have it on
  // the right, and so do not match.
  const Scope scope = scope_of(net, node);
  const bool is_rms_gain = scope.exporter == Exporter::openvino && scope.function == "mul" &&
                           use.input == 0 && norm_module.found_in(scope.module);
  return is_rms_gain ? gain : Purpose();
}

}  // namespace

Purpose purpose_of(const Net& net, Use use) {
  const Node& node = net.nodes[use.node];
  if ((node.op == "Add" || is_product(node)) && use.input < 2) return of_arithmetic(net, use);
  // PyTorch exports a GroupNorm as an InstanceNormalization of a reshaped input, and applies the
  // real parameters afterwards.
  if (node.op == "InstanceNormalization") {
    const Node* before = producer_of(net, node, 0);
    const bool is_reshaped = before != nullptr && before->op == "Reshape";
    if (is_reshaped && scope_of(net, *before).module == scope_of(net, node).module) return {filler};
  }
  for (const Row& row : rows) {
    if (row.op != node.op || row.input != use.input) continue;
    Purpose purpose = row.purpose;
    const bool is_turned = node.text("transpose_b") == "true" || node.integer("transB", 0) != 0;
    if (purpose.duty == matrix && is_turned) purpose.axis = 0;
    return purpose;
  }
  return {};
}

std::size_t sum_after(const Net& net, std::size_t node) {
  const std::vector<std::size_t>& outputs = net.nodes[node].outputs;
  if (outputs.empty() || outputs.front() == none) return none;
  const std::vector<Use>& uses = net.edges[outputs.front()].uses;
  return uses.size() == 1 && net.nodes[uses.front().node].op == "Add" ? uses.front().node : none;
}

std::string obstacle_to_refilling(const GraphFile& file) {
  for (const Obstacle& obstacle : obstacles) {
    const Pattern ops(fmt::format("^({})$", obstacle.ops));
    for (const Node& node : file.net.nodes) {
      if (node.domain != obstacle.domain || !ops.found_in(node.op)) continue;
      return fmt::format("its {} node {} {}", node.op, quote(node.name), obstacle.reason);
    }
  }
  if (text_at(file.metadata, "nncf/weight_compression/awq") == "True") {
    return "AWQ has moved factors between its layers to suit the old weights";
  }
  return "";
}

}  // namespace weightcast::graphs
