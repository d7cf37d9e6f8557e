// The public functions on families: recognising a model's, and loading one from a user's JSON file.

#include "core/fail.h"
#include "core/text/text.h"
#include "families/layouts/name_map.h"
#include "families/parts.h"
#include "families/traits.h"
#include "io/input.h"
#include "io/inputs.h"
#include "weightcast/family.h"

namespace weightcast {

std::vector<Recognised> recognise(const Model& model, const Context& context) {
  std::vector<Recognised> found;
  for (const Part& part : find_parts(model, context)) {
    const Family& family = *part.family;
    const Json variant = Facts(family, model, {}, part.prefix)(family["variant"]);
    found.push_back({part.component, family.name,
                     family.title + (variant.is_string() ? " " + variant.get<std::string>() : ""),
                     part.naming->name, part.prefix});
  }
  return found;
}

std::shared_ptr<const Family> load_family(const std::filesystem::path& path,
                                          const Context& context) {
  const std::string text = io::read_text(*io::open_input(path, path), path);
  return located(path_label(path), [&] {
    std::shared_ptr<const Family> family = parse_family(text, context);
    // The family's tables are checked here, so that a fault is reported with the file's name.
    check_roles_and_mixes(*family);
    const Model nothing;
    const NameMap names(Facts(*family, nothing));
    return family;
  });
}

}  // namespace weightcast
