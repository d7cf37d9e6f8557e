#include "cli/hub_options.h"

#include "core/text/text.h"

namespace weightcast::cli {

void describe_hub(Parser& parser, HubOptions& options) {
  parser.group("Hugging Face Hub");
  parser.option("--revision NAME", "A branch, tag or commit (default: main)", options.revision);
  parser.option("--token TOKEN", "In place of HF_TOKEN or the token of 'hf auth login'",
                options.token);
}

void describe_downloading(Parser& parser, HubOptions& options) {
  describe_hub(parser, options);
  parser.option("--cache-dir DIR", "In place of the cache that huggingface_hub uses",
                [&options](const std::string& text) { options.cache = path_from_text(text); });
  parser.flag("--offline", "Make no request, and use what the cache holds", options.offline);
  parser.flag("--force-download", "Fetch files again although they are there",
              options.force_download);
}

void describe_card(Parser& parser, CardOptions& options) {
  parser.option("--base-model REPO", "The model on the Hub that this was made from",
                options.base_model);
  parser.option("--prompt TEXT", "The instance prompt, or trigger words", options.prompt);
  parser.option("--license NAME", "As the Hub names it, such as apache-2.0", options.license);
}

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
