#pragma once

// Finds which PyTorch module a node came from. Each exporter records that in its own way.

#include <cstdint>
#include <string>
#include <string_view>

#include "formats/graph/net.h"

namespace weightcast::graphs {

enum class Exporter : std::uint8_t { unknown, torchscript, dynamo, openvino };

struct Scope {
  Exporter exporter = Exporter::unknown;
  /// Such as "down_blocks.0.resnets.1.conv1"; empty for the model itself.
  std::string module{};
  /// The function that the module called, such as "linear". TorchScript does not tell.
  std::string function{};

  bool is_known() const { return exporter != Exporter::unknown; }
};

Scope scope_of(const Net& net, const Node& node);

/// The parent of "a.b.c" is "a.b" and its leaf is "c"; `child_of` joins them again. A name without
/// a dot has the parent "".
std::string_view parent_of(std::string_view name);
std::string_view leaf_of(std::string_view name);
std::string child_of(std::string_view parent, std::string_view leaf);

}  // namespace weightcast::graphs
