#pragma once

// Naming the model and the tensor in an error's message.

#include <filesystem>
#include <string_view>

#include "core/fail.h"
#include "core/text/text.h"

namespace weightcast {

/// Runs `work`, and names the model and the tensor in any error that comes out of it.
template <typename Work>
decltype(auto) on_tensor(const std::filesystem::path& model, std::string_view tensor,
                         const Work& work) {
  try {
    return work();
  } catch (const Cancelled&) {
    throw;
  } catch (Error& error) {
    error.locate(tensor_label(tensor));
    if (!model.empty()) error.locate(path_label(model));
    throw;
  }
}

}  // namespace weightcast
