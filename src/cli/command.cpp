#include "cli/command.h"

namespace weightcast::cli {

void Command::describe_common(Parser& parser) {
  constexpr unsigned most_threads = 1024;
  parser.flag("--json", "Print one JSON document", json_);
  parser.flag("-q,--quiet", "Show no progress and no summary", quiet_);
  parser.count("--threads N", "Worker threads (default: one per core)", most_threads, threads_);
}

Context Command::context_for(Console& console) const { return console.context(threads_, quiet_); }

}  // namespace weightcast::cli
