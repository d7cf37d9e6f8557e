#include "open/open_lora.h"

#include <algorithm>
#include <iterator>

#include "adapters/peft_config.h"
#include "core/text/text.h"
#include "io/input.h"
#include "open/folders/file_names.h"
#include "open/opening.h"
#include "weightcast/lora.h"

namespace weightcast {
namespace fs = std::filesystem;
namespace {

/// Opens whatever `open` does, and also a folder with one PEFT adapter for each component.
Model open_with_components(const Opening& opening, const fs::path& path) {
  const auto holds_config = [](const fs::path& folder) {
    return io::exists(folder / adapters::peft_config_file);
  };
  std::vector<std::string> names;
  if (io::is_folder(path)) names = io::list_folder(path);
  const auto is_weights = [](const std::string& name) {
    return parse_file_name(name) && !is_training_state(name);
  };
  if (std::ranges::any_of(names, is_weights)) names.clear();
  std::erase_if(names, [&](const std::string& name) {
    return !io::is_folder(path / path_from_text(name)) ||
           !holds_config(path / path_from_text(name));
  });
  if (names.empty()) return opening.any(path);

  Model all;
  for (const std::string& name : names) {
    const Model part = opening.any(path / path_from_text(name));
    for (const NamedTensor& entry : part.tensors()) all.add(name + "/" + entry.name, entry.tensor);
    for (const SideFile& file : part.side_files) {
      all.side_files.push_back({path_from_text(name) / file.path, file.bytes});
    }
    all.origin.format = part.origin.format;
    std::ranges::copy(part.origin.files, std::back_inserter(all.origin.files));
  }
  all.origin.path = path.has_filename() ? path : path.parent_path();
  return all;
}

}  // namespace

Model open_lora(const fs::path& path, const OpenOptions& options, const Context& context) {
  return open_with_components({.options = options, .context = context, .wants_adapter = true},
                              path);
}

Model open_any(const fs::path& path, const OpenOptions& options, const Context& context) {
  return open_with_components({options, context}, path);
}

}  // namespace weightcast
