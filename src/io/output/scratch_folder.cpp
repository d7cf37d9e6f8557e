#include "io/output/scratch_folder.h"

#include "io/output/staged_file.h"

namespace weightcast::io {
namespace fs = std::filesystem;
namespace {

fs::path swept_temporary_folder() {
  fs::path folder = temporary_folder();
  sweep(folder);
  return folder;
}

}  // namespace

ScratchFolder::ScratchFolder() : ScratchFolder(swept_temporary_folder()) {}

fs::path ScratchFolder::add(const fs::path& name, std::span<const std::byte> bytes) const {
  StagedFile file(path(), path() / name, bytes.size());
  file.write(0, bytes);
  file.publish(file.target(), false);
  return file.target();
}

}  // namespace weightcast::io
