#pragma once

// The zip container that the PyTorch and .npz writers share.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "formats/format.h"

namespace weightcast {

/// Lays out a zip archive whose members are stored, never deflated, and aligned to 64 bytes, so
/// that they can be mapped. The executor fills in each tensor's CRC.
class ZipLayout {
 public:
  void add_file(std::string_view name, std::string_view contents);

  /// A member that holds `header` and then the tensor, which takes the next place in the layout.
  void add_tensor(std::string_view name, std::string_view header, const Tensor& tensor);

  Layout finish(std::string_view comment = {});

 private:
  /// Returns the offsets of the member's CRC: in the file, and in the directory.
  std::vector<std::uint64_t> begin_member(std::string_view name, std::string_view start,
                                          std::uint64_t size);

  Layout layout_;
  std::string directory_;
  std::uint64_t members_ = 0;
};

}  // namespace weightcast
