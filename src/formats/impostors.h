#pragma once

// Explains files that are mistaken for models: LFS pointers, error pages, archives and the like.

#include <string_view>

namespace weightcast {

/// Throws `FormatError` if a file that no format recognised starts like something that is often
/// mistaken for a model.
void reject_impostor(std::string_view head);

}  // namespace weightcast
