#pragma once

// Mapping tensors into memory instead of reading them, for Python's `mmap=True`.

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>

#include "core/byte_source.h"
#include "weightcast/tensor.h"

namespace weightcast::io {

/// Private mappings of the files of one load, through which tensors are used where they lie.
class Mappings {
 public:
  /// The tensor's bytes, which keep their mapping alive. Null unless they lie aligned and ready for
  /// use in a local file. Bytes are given out once, since their owner may write to them. Throws if
  /// the file has changed since it was opened, or if they fail their CRC.
  std::shared_ptr<std::byte> claim(const Tensor& tensor);

 private:
  struct Mapping {
    std::shared_ptr<std::byte> pages;
    /// The start of each claim, by its end.
    std::map<std::uint64_t, std::uint64_t> claims{};
  };

  std::map<SharedBytes, Mapping> files_;
};

}  // namespace weightcast::io
