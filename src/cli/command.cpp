#include "cli/command.h"

#include "core/text/text.h"

namespace weightcast::cli {

void Command::describe_common(Parser& parser) {
  constexpr unsigned most_threads = 1024;
  parser.flag("--json", "Print one JSON document", json_);
  parser.flag("-q,--quiet", "Show no progress and no summary", quiet_);
  parser.count("--threads N", "Worker threads (default: one per core)", most_threads, threads_);
  parser.repeated("--family FILE", "Recognise one more family, described in JSON", family_files_);
}

Context Command::context_for(Console& console) const {
  Context context = console.context(threads_, quiet_);
  for (const std::string& file : family_files_) {
    context.families.push_back(load_family(path_from_text(file), context));
  }
  return context;
}

}  // namespace weightcast::cli
