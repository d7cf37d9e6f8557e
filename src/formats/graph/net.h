#pragma once

// What ONNX and OpenVINO graphs have in common: nodes joined by values, some of which are constant.
// Subgraphs are flattened into the same lists. Operators keep their format's names.

#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "formats/graph/element_types.h"

namespace weightcast::graphs {

/// Stands for a missing index: an omitted input, or the producer of a value that no node makes.
inline constexpr std::size_t none = std::numeric_limits<std::size_t>::max();

struct Constant {
  const ElementType* type;
  Shape shape;
  /// The stored data: in the type's `DType` and in `shape`, or flat bytes if there is no `DType`.
  Tensor stored;

  Tensor values() const { return values_of(*type, shape, stored); }
};

/// One input of one node.
struct Use {
  std::size_t node;
  std::size_t input;

  auto operator<=>(const Use&) const = default;
};

struct Edge {
  std::string name;
  std::optional<Constant> constant{};
  const ElementType* type = nullptr;  ///< Where the file tells it.
  std::size_t producer = none;
  std::vector<Use> uses{};
  /// Whether the edge is an initializer of the outermost ONNX graph, or lies in an IR's main body.
  bool is_top_level = false;
  bool is_output = false;
};

struct Node {
  std::string name;
  std::string op;
  std::string domain{};
  /// Indices of edges.
  std::vector<std::size_t> inputs{};
  std::vector<std::size_t> outputs{};
  /// Integers and lists of them as text, and an ONNX node's metadata.
  std::map<std::string, std::string, std::less<>> attributes{};
  /// The body of an ONNX function sees no initializer, so its nodes cannot be given one.
  bool is_in_function = false;

  std::size_t input(std::size_t index) const {
    return index < inputs.size() ? inputs[index] : none;
  }
  std::string_view text(std::string_view attribute) const;
  std::int64_t integer(std::string_view attribute, std::int64_t otherwise) const;
};

struct Net {
  std::vector<Node> nodes;
  std::vector<Edge> edges;

  /// Throws `FormatError` if the edge is no constant.
  const Constant& constant(std::size_t edge) const;

  std::size_t add(Edge edge);
  /// Also records the node in the edges that it names.
  std::size_t add(Node node);
};

/// Throws `FormatError` if the constants, which may share their bytes, are past the limits for
/// files of this size.
void check_limits(const Net& net, std::uint64_t stored_bytes);

/// What nothing needs any more once some uses are fed from elsewhere.
struct Unused {
  std::set<std::size_t> nodes;
  std::set<std::size_t> edges;
};

Unused unused_without(const Net& net, const std::set<Use>& cut);

/// The numbers of a text such as "1, -2,3". Throws `FormatError` if it is anything else.
std::vector<std::int64_t> integers_in(std::string_view text);

/// Hands out names that differ from each other and from those that are taken.
class FreshNames {
 public:
  void take(const std::string& name) { taken_.insert(name); }
  std::string like(const std::string& name);

 private:
  std::set<std::string> taken_;
  std::map<std::string, std::size_t> last_number_;
};

}  // namespace weightcast::graphs
