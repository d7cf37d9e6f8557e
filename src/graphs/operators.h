#pragma once

// What the operators of ONNX and OpenVINO do with their constant inputs.

#include <cstdint>
#include <string>
#include <string_view>

#include "formats/graph/graph_file.h"

namespace weightcast::graphs {

enum class Duty : std::uint8_t {
  unknown,
  filler,  ///< Ones or zeros that an operator needs, and that no module has.
  vector,  ///< A bias, or a norm's weight, in whatever shape it is broadcast from.
  matrix,
  kernel,
  table,
};

struct Purpose {
  Duty duty = Duty::unknown;
  /// The parameter's name in a standard module, such as "weight"; empty if that cannot be told.
  std::string_view leaf{};
  /// The axis of the output channels.
  std::size_t axis = 0;
  /// Whether the first two axes are the groups and the channels in each.
  bool is_grouped = false;

  bool is_layer_weight() const { return duty >= Duty::matrix; }
};

Purpose purpose_of(const Net& net, Use use);

/// The Add node that is the only consumer of a node's output, or `none`.
std::size_t sum_after(const Net& net, std::size_t node);

/// Why the graph would compute wrongly with other weights; empty if it would not.
std::string obstacle_to_refilling(const GraphFile& file);

}  // namespace weightcast::graphs
