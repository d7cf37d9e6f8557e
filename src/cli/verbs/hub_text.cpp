#include "cli/verbs/hub_text.h"

#include "core/text/text.h"

namespace weightcast::cli {

std::string tally_text(const std::vector<HubFile>& files, bool transferred) {
  std::uint64_t count = 0;
  std::uint64_t bytes = 0;
  for (const HubFile& file : files) {
    if (file.transferred != transferred) continue;
    ++count;
    bytes += file.bytes;
  }
  return counted(count, "file") + ", " + size_text(bytes);
}

}  // namespace weightcast::cli
