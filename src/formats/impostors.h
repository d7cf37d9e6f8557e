#pragma once

#include <string_view>

namespace weightcast {

/// Throws `FormatError` if a file that no format recognised starts like something that is often
/// mistaken for a model.
void reject_impostor(std::string_view head);

}  // namespace weightcast
