#pragma once

// Reads the prediction type from the YAML configs of Stability's own code, which people keep beside
// their checkpoints.

#include <string_view>

namespace weightcast {

/// "v" or "epsilon"; empty if the YAML describes no such model. Throws `FormatError` if it is not
/// YAML.
std::string_view prediction_in_yaml(std::string_view text);

}  // namespace weightcast
