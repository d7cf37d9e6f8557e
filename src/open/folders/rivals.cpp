#include "open/folders/rivals.h"

#include <set>

#include "adapters/peft_config.h"
#include "open/folders/file_names.h"

namespace weightcast {

Rivals rivals_of(const std::vector<std::string>& new_names,
                 const std::vector<std::string>& old_names) {
  std::set<std::pair<std::string, std::string>> new_sets;
  bool writes_model = false;
  bool writes_adapter = false;
  for (const std::string& file : new_names) {
    const std::optional<FileName> name = parse_file_name(file);
    if (!name) continue;
    new_sets.emplace(name->base, name->extension);
    // A variant, or a file with a name of its own, is only loaded by those who ask for it.
    if (!name->has_usual_stem() || !name->variant().empty()) continue;
    (name->is_adapter() ? writes_adapter : writes_model) = true;
  }

  const std::set<std::string_view> overwritten(new_names.begin(), new_names.end());
  Rivals rivals;
  for (const std::string& file : old_names) {
    if (overwritten.contains(file)) continue;
    const std::optional<FileName> old = parse_file_name(file);
    if (!old) {
      if (writes_model && file == adapters::peft_config_file) rivals.others.push_back(file);
    } else if (new_sets.contains({old->base, old->extension})) {
      rivals.same_set.push_back(file);
    } else if (old->has_usual_stem() && old->extension != ".gguf" &&
               (writes_model || (writes_adapter && old->is_adapter()))) {
      rivals.others.push_back(file);
    }
  }
  return rivals;
}

}  // namespace weightcast
