#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/console.h"
#include "core/text.h"

namespace weightcast::cli {

ExitStatus run(const Verify& command, const Common& common, Console& console) {
  const Verification result = verify(path_from_text(command.model), common.open,
                                     console.context(common.threads, common.quiet));
  for (const std::string& note : result.notes) console.note(note);
  if (common.json) {
    console.print_line(to_json(result));
  } else if (!result.findings.empty()) {
    for (const std::string& finding : result.findings) console.print_line(finding);
    console.print_line(counted(result.findings.size(), "problem") + " found");
  } else if (!common.quiet) {
    console.print_line(
        fmt::format("ok: {}, {}", counted(result.tensors, "tensor"), size_text(result.bytes)));
  }
  return result.findings.empty() ? done : found_something;
}

}  // namespace weightcast::cli
