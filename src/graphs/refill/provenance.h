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

/// Whether the values look written by a person and not trained: round numbers and their roots, or
/// the frequencies of a sinusoid.
bool is_regular(const Tensor& tensor);

/// The consuming module's name followed by the constant's, as messages show it and globs match it.
std::string constant_label(const Binding& binding);

}  // namespace weightcast::graphs
