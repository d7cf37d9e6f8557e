#pragma once

// The numbers of the fields that weightcast looks at. All others are copied unread.

#include <cstdint>

namespace weightcast::onnx {

using Number = std::uint32_t;

namespace of_model {
inline constexpr Number ir_version = 1, producer = 2, producer_version = 3, graph = 7, opset = 8,
                        metadata = 14, training = 20, function = 25;
}
namespace of_opset {
inline constexpr Number domain = 1, version = 2;
}
namespace of_entry {
inline constexpr Number key = 1, value = 2;
}
namespace of_training {
inline constexpr Number initialization = 1, algorithm = 2;
}
namespace of_function {
inline constexpr Number node = 7, attribute = 11, value_info = 12;
}
namespace of_graph {
inline constexpr Number node = 1, name = 2, initializer = 5, input = 11, output = 12,
                        value_info = 13, sparse_initializer = 15;
}
namespace of_node {
inline constexpr Number input = 1, output = 2, name = 3, op = 4, attribute = 5, domain = 7,
                        metadata = 9;
}
namespace of_attribute {
inline constexpr Number name = 1, real = 2, integer = 3, tensor = 5, graph = 6, integers = 8,
                        tensors = 10, graphs = 11, type = 20, sparse_tensor = 22,
                        sparse_tensors = 23;
inline constexpr std::uint64_t type_real = 1, type_integer = 2, type_integers = 7;
}  // namespace of_attribute
namespace of_tensor {
inline constexpr Number dims = 1, type = 2, segment = 3, floats = 4, int32s = 5, int64s = 7,
                        name = 8, raw = 9, doubles = 10, uint64s = 11, external = 13, location = 14;
}
namespace of_sparse {
inline constexpr Number values = 1, indices = 2;
}
namespace of_value {
inline constexpr Number name = 1, type = 2;
}
namespace of_type {
inline constexpr Number tensor = 1, sequence = 4, map = 5, sparse = 8, optional = 9;
/// Inside `tensor`, and inside its shape.
inline constexpr Number element = 1, shape = 2, dimension = 1, size = 1, symbol = 2;
}  // namespace of_type

}  // namespace weightcast::onnx
