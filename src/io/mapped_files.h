#pragma once

// Loading without a copy. A tensor's place in a private mapping of its file serves as the
// destination of an ordinary read, which finds the bytes already there. So a mapped tensor is made
// by the same code as any other, and whatever that code changes is changed in private pages.

#include <cstddef>
#include <map>
#include <memory>

#include "io/files.h"
#include "weightcast/tensor.h"

namespace weightcast::io {

/// The files of this machine, for one load.
class MappedFiles final : public FilesView {
 public:
  MappedFiles() : FilesView(local_files()) {}

  SharedBytes open(const std::filesystem::path& path) const override;

  /// The place to read the tensor into, once; it keeps the mapping alive. Null unless the tensor
  /// lies in one of these files, in one piece and aligned, and no other has claimed any of it.
  std::shared_ptr<std::byte> claim(const Tensor& tensor);

 private:
  struct Probe;
  class File;

  static std::shared_ptr<Probe> new_probe();

  std::shared_ptr<Probe> probe_ = new_probe();
  /// The start of each claim, by its end.
  std::map<const std::byte*, const std::byte*> claims_;
};

}  // namespace weightcast::io
