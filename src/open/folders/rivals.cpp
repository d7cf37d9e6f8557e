#include "open/folders/rivals.h"

#include <algorithm>
#include <array>
#include <set>

#include "adapters/peft_config.h"
#include "core/text/text.h"
#include "families/side_files.h"
#include "io/input.h"
#include "open/folders/file_names.h"

namespace weightcast {
namespace {

/// transformers prefers each of these to what the other files of a model say.
constexpr std::array preferred_files{"tokenizer.json", "chat_template.jinja",
                                     generation_config.name};

/// What a loader will find among the new files of one folder.
class NewFiles {
 public:
  explicit NewFiles(const std::vector<std::string>& names) : names_(names.begin(), names.end()) {
    for (const std::string& file : names) {
      has_tokenizer_ |= is_tokenizer_file(path_from_text(file));
      const std::optional<FileName> name = parse_file_name(file);
      if (!name) continue;
      sets_.emplace(name->base, name->extension);
      has_diffusers_lora_ |= is_diffusers_lora(*name);
      // A variant, or a file with a name of its own, is only loaded by those who ask for it.
      if (!name->has_usual_stem() || !name->variant().empty()) continue;
      (name->is_adapter() ? has_adapter_ : has_model_) = true;
    }
  }

  bool contain(const std::string& file) const { return names_.contains(file); }

  bool contain_set_of(const FileName& old) const {
    return sets_.contains({old.base, old.extension});
  }

  bool are_hidden_by_weights(const FileName& old) const {
    if (old.extension == ".gguf") return false;
    if (is_diffusers_lora(old)) return has_diffusers_lora_;
    return old.has_usual_stem() && (has_model_ || (has_adapter_ && old.is_adapter()));
  }

  bool are_hidden_by(const std::string& old) const {
    if (!has_model_) return false;
    if (old.starts_with(nested_model)) return contain("model_index.json");
    if (old == "model_index.json") return contain("config.json");
    return old == adapters::peft_config_file ||
           (has_tokenizer_ && std::ranges::count(preferred_files, old) > 0);
  }

 private:
  static bool is_diffusers_lora(const FileName& name) {
    return name.base == "pytorch_lora_weights";
  }

  std::set<std::string> names_;
  std::set<std::pair<std::string, std::string>> sets_;
  bool has_model_ = false;
  bool has_adapter_ = false;
  bool has_diffusers_lora_ = false;
  bool has_tokenizer_ = false;
};

}  // namespace

Rivals rivals_of(const std::vector<std::string>& new_names,
                 const std::vector<std::string>& old_names) {
  const NewFiles arriving(new_names);
  Rivals rivals;
  for (const std::string& file : old_names) {
    if (arriving.contain(file)) continue;
    const std::optional<FileName> weights = parse_file_name(file);
    if (weights && arriving.contain_set_of(*weights)) {
      rivals.same_set.push_back(file);
    } else if (arriving.are_hidden_by(file) ||
               (weights && arriving.are_hidden_by_weights(*weights))) {
      rivals.others.push_back(file);
    }
  }
  return rivals;
}

std::vector<std::string> names_for_rivals(const std::filesystem::path& folder) {
  std::vector<std::string> names = io::list_folder(folder);
  if (!io::is_folder(folder / nested_model)) return names;
  for (const std::string& name : io::list_folder(folder / nested_model)) {
    names.push_back(nested_model + name);
  }
  return names;
}

}  // namespace weightcast
