// The public functions on families: recognising a model's, and loading one from a user's JSON file.

#include <algorithm>

#include "core/fail.h"
#include "core/text/text.h"
#include "families/layouts/name_map.h"
#include "families/targets/target.h"
#include "io/input.h"
#include "io/inputs.h"
#include "weightcast/family.h"

namespace weightcast {
namespace {

/// Tries what only a job would otherwise try, so that a fault is reported with the file's name.
void check_tables(const Family& family) {
  if (family.namings.empty()) fail<FormatError>("it has no signs by which to recognise it");
  for (const auto& [name, mix] : family.mixes) {
    const Recipe recipe = find_recipe(name);
    if (!recipe.is_mix() || recipe.name != name) {
      fail<FormatError>("{} is not the name of a mix, such as Q4_K_M", quote(name));
    }
    for (const auto& [role, type] : mix) {
      for (const std::string& text : strings_in(type)) {
        if (!text.starts_with('=')) find_recipe(text);
      }
    }
  }
  for (const auto& [name, program] : family.programs) {
    if (std::ranges::count(targets(), name, &Target::name) == 0) {
      fail<FormatError>("{} is no program that --for knows", quote(name));
    }
  }
  const Pattern words(family.hub.pattern);
  const Model nothing;
  const NameMap names(Facts(family, nothing));
}

}  // namespace

std::vector<Recognised> recognise(const Model& model, const Context& context) {
  std::vector<Recognised> found;
  for (const Part& part : find_parts(model, context)) {
    const Family& family = *part.family;
    const Json variant = Facts(family, model, {}, part.prefix)(family.variant);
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
    const Json description = parse_json(text);
    check_syntax(description);
    auto family = std::make_shared<const Family>(parse_family(description, context));
    check_tables(*family);
    return family;
  });
}

}  // namespace weightcast
