#include "families/layouts/missing_parts.h"

#include <algorithm>

#include "core/fail.h"
#include "core/text/pattern.h"
#include "core/text/text.h"
#include "families/side_files.h"

namespace weightcast {

std::vector<std::string> missing_components(const Model& pipeline) {
  const SideFiles files{pipeline.side_files};
  const Json index = files.json("model_index.json");
  std::vector<std::string> missing;
  for (const auto& [name, entry] : index.items()) {
    const bool is_listed = entry.is_array() && entry.size() == 2 && entry.back().is_string();
    if (!is_listed || std::ranges::count(pipeline.components, name, &Component::name) > 0) continue;
    // Tokenizers and schedulers have configs of other names; a config.json belongs to weights.
    const std::vector<SideFile> own = files.in(path_from_text(name)).files;
    const bool wants_weights = std::ranges::count(own, "config.json", &SideFile::path) > 0;
    if (own.empty() || (wants_weights && !name.starts_with("tokenizer") && name != "processor")) {
      missing.push_back(name);
    }
  }
  return missing;
}

void require_whole_pipeline(const Model& pipeline, bool to_folder,
                            const std::vector<std::string>& include,
                            const std::vector<std::string>& exclude) {
  // People leave these out of a download on purpose, and a single file has no place for tokenizers.
  static const Pattern optional("^(safety_checker|feature_extractor)$");
  const Pattern included = include.empty() ? Pattern::glob("*") : Pattern::any_glob(include);
  const Pattern excluded = Pattern::any_glob(exclude);
  for (const std::string& name : missing_components(pipeline)) {
    const bool is_needed =
        !optional.found_in(name) && (to_folder || !name.starts_with("tokenizer"));
    if (!is_needed || excluded.found_in(name + "/") || !included.found_in(name + "/")) continue;
    fail<FormatError>(
        "model_index.json lists {}, which is missing or has no weights; finish the download, "
        "or pass --exclude {} to do without it",
        quote(name), quote(name + "/*"));
  }
}

}  // namespace weightcast
