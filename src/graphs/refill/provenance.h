#pragma once

// What an export itself tells of where a constant came from.

#include <string>
#include <string_view>

#include "graphs/graph.h"

namespace weightcast::graphs {

/// Whether the exporter recorded that the constant is the listed parameter, with nothing folded in.
bool is_recorded_parameter(const Net& net, const Binding& binding);

/// Whether no parameter can have gone into the constant: the exporter recorded a literal or a
/// buffer, an operator takes it as a setting, or it is a mask.
bool is_structural(const Net& net, const Binding& binding);

/// Whether the values are such as people write and training never gives: round numbers and their
/// roots, or the frequencies of a sinusoid.
bool is_regular(const Tensor& tensor);

/// The constant's own name after that of the module that uses it, as messages and globs have it.
std::string constant_label(const Binding& binding);

}  // namespace weightcast::graphs
