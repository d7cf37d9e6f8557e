#pragma once

// Reads the importance matrices that llama-imatrix writes.

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "weightcast/context.h"

namespace weightcast {

struct ImatrixFile {
  /// By the name of a weight, the mean square of each of its inputs. A stack of experts has them
  /// for one expert after another.
  std::map<std::string, std::vector<float>> entries;
  /// The name of the data that the matrix was calibrated on, if the file gives it.
  std::string dataset{};
  std::uint32_t chunks = 0;
};

/// Reads either of llama.cpp's formats: the GGUF one, or the older one with no magic number.
ImatrixFile read_imatrix(const std::filesystem::path& path, const Context& context);

}  // namespace weightcast
