#pragma once

// A weight is seldom one constant. Casts, scales, transposes and reshapes stand between what is
// stored and the node that computes with it. They are followed here, without reading any weight.

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "formats/graph/graph_file.h"

namespace weightcast::graphs {

struct Operand {
  /// In the shape that the consumer takes, and the type that is stored. F32 if it is quantized.
  Tensor value;
  /// The type that the consumer takes.
  DType dtype;
  /// The edges of the constants that it is made of, the one with the values or codes first.
  std::vector<std::size_t> parts;
  /// The weight's name in the graph, its shape under that name, and whether `value` is its
  /// transpose.
  std::string name;
  Shape shape;
  bool is_transposed = false;
  Form form = Form::plain;
  /// Codes that have been given no scale, and so are no weights yet.
  bool is_codes = false;
  std::optional<Tensor> zero_points{};

  std::size_t root() const { return parts.front(); }
  bool is_quantized() const { return form == Form::int8 || form == Form::int4; }
  bool is_float() const { return !is_codes && info(dtype).kind == Kind::floating; }
};

/// Every input of a computing node that depends on constants alone, in the order of the nodes.
std::vector<std::pair<Use, Operand>> find_operands(const Net& net);

}  // namespace weightcast::graphs
