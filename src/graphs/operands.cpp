#include "graphs/operands.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "core/derived_tensors.h"
#include "core/fail.h"
#include "core/sizes.h"
#include "core/text/text.h"
#include "graphs/dequantize.h"
#include "kernels/numbers.h"
#include "transforms/transpose.h"

namespace weightcast::graphs {
namespace {

using Result = std::optional<Operand>;

/// No decoding takes more nodes than this. The limit also ends the search in a graph with a cycle.
constexpr int longest_chain = 12;
/// The most constants in one operand: codes, scales and zero points, which may be quantized too.
constexpr std::size_t most_parts = 32;

bool is_number(const Result& operand) {
  return operand && kernels::is_decodable(operand->value.dtype()) &&
         info(operand->value.dtype()).kind != Kind::complex &&
         operand->value.source().obstacle().empty();
}

std::optional<Tensor> value_of(const Result& operand) {
  return operand ? std::optional(operand->value) : std::nullopt;
}

std::optional<std::vector<std::int64_t>> integers_of(const Result& operand) {
  if (!operand || operand->value.elements() > max_rank) return {};
  const Tensor& tensor = operand->value;
  if (tensor.dtype() != DType::I64 && tensor.dtype() != DType::I32) return {};
  std::vector<double> numbers(tensor.elements());
  kernels::decode(tensor.dtype(), tensor.read_all().data(), numbers);
  if (std::ranges::any_of(
          numbers, [](double each) { return std::abs(each) > static_cast<double>(max_size); })) {
    return {};
  }
  return std::vector<std::int64_t>(numbers.begin(), numbers.end());
}

std::optional<Shape> reshaped(const Tensor& tensor, const std::vector<std::int64_t>& wanted) {
  Shape shape;
  for (const std::int64_t extent : wanted) {
    const bool copies = extent == 0 && shape.size() < tensor.shape().size();
    shape.push_back(copies ? tensor.shape()[shape.size()] : std::max<std::int64_t>(extent, 1));
  }
  const std::uint64_t known = checked_elements(DType::U8, shape);
  if (const auto open = std::ranges::find(wanted, -1); open != wanted.end() && known > 0) {
    shape[static_cast<std::size_t>(open - wanted.begin())] = tensor.elements() / known;
  }
  if (checked_elements(DType::U8, shape) != tensor.elements()) return {};
  return shape;
}

std::optional<Shape> unsqueezed(const Tensor& tensor, std::vector<std::int64_t> axes) {
  Shape shape = tensor.shape();
  for (std::int64_t& axis : axes) axis += axis < 0 ? std::ssize(shape) + std::ssize(axes) : 0;
  std::ranges::sort(axes);
  for (const std::int64_t axis : axes) {
    if (axis < 0 || axis > std::ssize(shape)) return {};
    shape.insert(shape.begin() + axis, 1);
  }
  return shape;
}

class Evaluator {
 public:
  explicit Evaluator(const Net& net) : net_(net) {
    for (std::size_t i = 0; i < net.edges.size(); ++i) {
      if (net.edges[i].constant) constants_.emplace(net.edges[i].name, i);
    }
  }

  Result at(std::size_t edge) {
    if (edge == none || depth_ > longest_chain) return {};
    if (const auto known = known_.find(edge); known != known_.end()) return known->second;
    ++depth_;
    const std::size_t producer = net_.edges[edge].producer;
    Result result;
    if (net_.edges[edge].constant) {
      result = stored(edge);
    } else if (producer != none) {
      const Node& node = net_.nodes[producer];
      result = located("node " + quote(node.name), [&] { return through(node); });
      // A cached result cuts the recursion short, so `depth_` alone would not limit a chain's
      // length.
      int& steps = steps_[edge];
      for (const std::size_t input : node.inputs) steps = std::max(steps, steps_[input] + 1);
      if (result && (steps > longest_chain || result->parts.size() > most_parts)) result.reset();
    }
    --depth_;
    return known_[edge] = result;
  }

  Result for_use(const Node& node, std::size_t input) {
    if (node.op == "MatMulNBits" && input == 1) {
      return located("node " + quote(node.name), [&] { return packed_matrix(node); });
    }
    const Result operand = at(node.input(input));
    return operand && operand->is_codes ? with_named_scale(*operand, node) : operand;
  }

 private:
  Result number_at(std::size_t edge) {
    Result result = at(edge);
    return is_number(result) ? result : Result();
  }

  Operand stored(std::size_t edge) const {
    const Constant& constant = net_.constant(edge);
    const Tensor value = constant.values();
    const bool is_codes = constant.type->bits <= 8 && value.dtype() != DType::BOOL;
    return {.value = value,
            .dtype = value.dtype(),
            .parts = {edge},
            .name = net_.edges[edge].name,
            .shape = constant.shape,
            .is_codes = is_codes};
  }

  Result through(const Node& node) {
    using Step = Result (Evaluator::*)(Operand, const Node&);
    static const std::map<std::string_view, Step> steps{
        {"Identity", &Evaluator::rename},    {"Cast", &Evaluator::cast},
        {"Convert", &Evaluator::cast},       {"Sub", &Evaluator::subtract},
        {"Subtract", &Evaluator::subtract},  {"Mul", &Evaluator::multiply},
        {"Multiply", &Evaluator::multiply},  {"DequantizeLinear", &Evaluator::dequantize},
        {"Reshape", &Evaluator::reshape},    {"Unsqueeze", &Evaluator::reshape},
        {"Transpose", &Evaluator::transpose}};
    const auto step = steps.find(node.op);
    if (step == steps.end() || node.outputs.size() != 1) return {};
    Result first = number_at(node.input(0));
    if (!first) return {};
    return (this->*step->second)(*std::move(first), node);
  }

  /// TorchScript keeps one of several equal parameters, and gives the others' names to copies.
  Result rename(Operand operand, const Node& node) {
    const std::string& name = net_.edges[node.outputs.front()].name;
    if (!name.starts_with('/')) operand.name = name;
    return operand;
  }

  Result cast(Operand operand, const Node& node) {
    const ElementType* type = node.op == "Cast"
                                  ? onnx_type(static_cast<std::uint64_t>(node.integer("to", 0)))
                                  : openvino_type(node.text("destination_type"));
    if (type == nullptr || !type->dtype || type->bits < 16) return {};
    const DType to = *type->dtype;
    if (info(to).kind != Kind::floating || !(operand.is_float() || operand.is_codes)) return {};
    if (operand.is_float() && !operand.is_quantized()) {
      const bool widens = info(operand.value.dtype()).block_bytes == 2 && type->bits > 16;
      operand.form = widens ? Form::half : Form::plain;
    }
    operand.dtype = to;
    return operand;
  }

  Result subtract(Operand operand, const Node& node) {
    const Result zeros = number_at(node.input(1));
    if (!operand.is_codes || operand.zero_points || !zeros || zeros->zero_points) {
      return {};
    }
    operand.zero_points = zeros->value;
    operand.parts.insert(operand.parts.end(), zeros->parts.begin(), zeros->parts.end());
    return operand;
  }

  Result scaled(Operand codes, const std::optional<Tensor>& value, const Result& scales,
                const Result& zeros = {}) const {
    if (!value) return {};
    codes.value = *value;
    codes.form = net_.constant(codes.root()).type->bits < 8 ? Form::int4 : Form::int8;
    codes.is_codes = false;
    codes.zero_points.reset();
    for (const Result& part : {scales, zeros}) {
      if (part) codes.parts.insert(codes.parts.end(), part->parts.begin(), part->parts.end());
    }
    return codes;
  }

  Result multiply(Operand codes, const Node& node) {
    if (!codes.is_codes || info(codes.dtype).kind != Kind::floating) return {};
    const Result scales = number_at(node.input(1));
    if (!scales || scales->zero_points) return {};
    const auto value = dequantize_broadcast(codes.value, scales->value, codes.zero_points);
    return scaled(std::move(codes), value, scales);
  }

  Result dequantize(Operand codes, const Node& node) {
    const Result scales = number_at(node.input(1));
    const Result zeros = number_at(node.input(2));
    if (!scales || (node.input(2) != none && !zeros)) return {};
    const ElementType* type =
        onnx_type(static_cast<std::uint64_t>(node.integer("output_dtype", 0)));
    codes.dtype = type != nullptr ? type->dtype.value_or(DType::F32) : scales->dtype;
    const auto value = dequantize_linear(codes.value, scales->value, value_of(zeros),
                                         node.integer("axis", 1), node.integer("block_size", 0));
    return scaled(std::move(codes), value, scales, zeros);
  }

  Result reshape(Operand operand, const Node& node) {
    const Result argument = at(node.input(1));
    const auto numbers = argument ? integers_of(argument) : integers_in(node.text("axes"));
    if (!numbers || (!argument && node.input(1) != none)) return {};
    if (operand.is_transposed || (!operand.is_float() && !operand.is_quantized())) return {};
    const auto shape = node.op == "Reshape" ? reshaped(operand.value, *numbers)
                                            : unsqueezed(operand.value, *numbers);
    if (!shape || shape->size() > max_rank) return {};
    // A reshape that merges quantization groups gives the weight's true shape.
    if (operand.is_quantized() && shape->size() < operand.shape.size()) operand.shape = *shape;
    operand.value = operand.value.reshaped(*shape);
    if (argument) operand.parts.push_back(argument->root());
    return operand;
  }

  Result transpose(Operand operand, const Node& node) {
    const Result argument = at(node.input(1));
    const auto order =
        node.input(1) != none ? integers_of(argument) : integers_in(node.text("perm"));
    const bool swaps = order && (order->empty() || *order == std::vector<std::int64_t>{1, 0});
    if (!swaps || !operand.is_float() || operand.value.shape().size() != 2) return {};
    if (!operand.is_transposed && operand.value.shape() != operand.shape) return {};
    operand.value = transposed(operand.value);
    operand.is_transposed = !operand.is_transposed;
    if (argument) operand.parts.push_back(argument->root());
    return operand;
  }

  /// Decodes a MatMulNBits weight as the [in, out] operand of the MatMul that the node stands for.
  Result packed_matrix(const Node& node) {
    Result codes = at(node.input(1));
    const Result scales = number_at(node.input(2));
    const Result zeros = number_at(node.input(3));
    const std::int64_t bits = node.integer("bits", 4);
    const bool is_reordered = node.input(4) != none;
    if (!codes || !is_number(codes) || !scales || (node.input(3) != none && !zeros) ||
        is_reordered || (bits != 2 && bits != 4 && bits != 8)) {
      return codes;
    }
    const Tensor value =
        transposed(dequantize_nbits(node, codes->value, scales->value, value_of(zeros)));
    codes->dtype = scales->dtype;
    codes->shape = value.shape();
    Result result = scaled(*codes, value, scales, zeros);
    if (result && bits < 8) result->form = Form::int4;
    return result;
  }

  /// ONNX Runtime's dynamic quantizer applies a weight's scale after the product. Only the names
  /// that it gives tie the two together.
  Result with_named_scale(const Operand& codes, const Node& consumer) {
    constexpr std::string_view suffix = "_quantized";
    if (!codes.name.ends_with(suffix) || !is_number(codes)) return codes;
    const auto named = [&](std::string_view ending) {
      const auto found =
          constants_.find(codes.name.substr(0, codes.name.size() - suffix.size()).append(ending));
      return number_at(found == constants_.end() ? none : found->second);
    };
    const Result scales = named("_scale");
    const Result zeros = named("_zero_point");
    if (!scales || !zeros) return codes;
    const std::int64_t axis = consumer.op.find("MatMul") != std::string::npos ? -1 : 0;
    const auto value = dequantize_linear(codes.value, scales->value, zeros->value, axis, 0);
    return scaled(codes, value, scales, zeros).value_or(codes);
  }

  const Net& net_;
  std::map<std::string, std::size_t> constants_;
  std::map<std::size_t, Result> known_;
  std::map<std::size_t, int> steps_;
  int depth_ = 0;
};

}  // namespace

std::vector<std::pair<Use, Operand>> find_operands(const Net& net) {
  Evaluator evaluator(net);
  std::vector<std::pair<Use, Operand>> found;
  std::set<std::size_t> helpers;
  for (std::size_t index = 0; index < net.nodes.size(); ++index) {
    const Node& node = net.nodes[index];
    const bool reads_values = node.op != "Shape" && node.op != "ShapeOf";
    if (!reads_values || (node.outputs.size() == 1 && evaluator.at(node.outputs.front()))) continue;
    for (std::size_t input = 0; input < node.inputs.size(); ++input) {
      Result operand = evaluator.for_use(node, input);
      if (!operand) continue;
      // Scales and zero points are no operands of their own, even where a node takes them too.
      if (operand->is_quantized()) helpers.insert(operand->parts.begin() + 1, operand->parts.end());
      found.emplace_back(Use{index, input}, *std::move(operand));
    }
  }
  std::erase_if(found, [&](const auto& each) { return helpers.contains(each.second.root()); });
  return found;
}

}  // namespace weightcast::graphs
