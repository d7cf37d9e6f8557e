#include "io/scratch_folder.h"

#include <cstdlib>
#include <string>

#include "io/process.h"
#include "io/staged_file.h"

namespace weightcast::io {
namespace fs = std::filesystem;

ScratchFolder::ScratchFolder() {
  const std::string chosen = environment("TMPDIR");
  std::string pattern = (chosen.empty() ? "/tmp" : chosen) + "/weightcast-XXXXXX";
  if (::mkdtemp(pattern.data()) == nullptr) fail_system("create", pattern);
  path_ = pattern;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

fs::path ScratchFolder::add(const fs::path& name, std::span<const std::byte> bytes) const {
  StagedFile file(path_, path_ / name, bytes.size());
  file.write(0, bytes);
  file.publish(file.target(), false);
  return file.target();
}

}  // namespace weightcast::io
