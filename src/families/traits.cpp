#include "families/traits.h"

#include <algorithm>
#include <array>

#include "core/fail.h"
#include "core/text/text.h"
#include "families/layouts/name_map.h"

namespace weightcast {
namespace {

using NamedRole = std::pair<std::string_view, Role>;
constexpr auto role_names = std::to_array<NamedRole>({{"head", Role::head},
                                                      {"value", Role::value},
                                                      {"fused_qkv", Role::fused_qkv},
                                                      {"attention_output", Role::attention_output},
                                                      {"down", Role::down},
                                                      {"linear", Role::linear}});

Role role_named(std::string_view name) {
  const auto* found = std::ranges::find(role_names, name, &NamedRole::first);
  if (found != role_names.end()) return found->second;
  fail<FormatError>(
      "{} is no role; those are head, value, fused_qkv, attention_output, down and linear",
      quote(name));
}

}  // namespace

void check_roles_and_mixes(const Family& family) {
  for (const auto& [role, globs] : family["roles"].items()) role_named(role);
  for (const auto& [name, mix] : family["mixes"].items()) {
    const Recipe recipe = find_recipe(name);
    if (!recipe.is_mix() || recipe.name != name) {
      fail<FormatError>("{} is not the name of a mix, such as Q4_K_M", quote(name));
    }
    for (const auto& [role, type] : mix.items()) {
      role_named(role);
      for (const std::string& text : strings_in(type)) {
        if (!text.starts_with('=')) find_recipe(text);
      }
    }
  }
}

bool is_autoencoders(std::string_view name, const Trait& trait) {
  static const Pattern place(R"(^((\w+_)?vae|first_stage_model|vocoder)[./])");
  return (trait.part != nullptr && trait.part->family->purpose == Purpose::vae) ||
         place.found_in(name);
}

struct Traits::Tables {
  Facts facts;
  NameMap names;
  Pattern sensitive;
  Pattern f32;
  std::vector<std::pair<Role, Pattern>> roles;

  Tables(const Family& family, const Model& model, const std::string& prefix)
      : facts(family, model, {}, prefix),
        names(facts),
        sensitive(any_of_globs(family["sensitive"])),
        f32(any_of_globs(family["f32"])) {
    for (const auto& [name, globs] : family["roles"].items()) {
      roles.emplace_back(role_named(name), any_of_globs(globs));
    }
  }
};

Traits::Traits(const Model& model, const Context& context)
    : model_(model), roles_(model), parts_(find_parts(model, context)) {
  for (const Part& part : parts_) {
    tables_.push_back(std::make_unique<Tables>(*part.family, model, part.prefix));
  }
}

Traits::~Traits() = default;

const Traits::Tables& Traits::tables_of(const Part& part) const {
  return *tables_[static_cast<std::size_t>(&part - parts_.data())];
}

Trait Traits::of(const NamedTensor& entry) const {
  Trait trait{.role = roles_.of(entry), .part = owner_of(entry.name, parts_), .name = entry.name};
  if (trait.part == nullptr) return trait;
  const Tables& tables = tables_of(*trait.part);
  std::string& name = trait.name;
  name = name_in(*trait.part, model_, entry.name);
  if (const auto names = tables.names.find(trait.part->side(), name)) name = names->native;

  if (tables.sensitive.found_in(name)) trait.care = Care::sensitive;
  if (tables.f32.found_in(name)) trait.care = Care::f32;
  if (!tables.roles.empty() && trait.role > Role::head) trait.role = Role::linear;
  for (const auto& [role, pattern] : tables.roles) {
    if (entry.tensor.shape().size() == 2 && pattern.found_in(name)) trait.role = role;
  }
  static const Pattern number(R"(\.(0|[1-9]\d{0,8})\.)");
  if (const auto found = number.groups_in(name)) trait.block = Json::parse(found->front());
  return trait;
}

DType Traits::type_in(const Recipe& recipe, const Trait& trait) const {
  if (trait.part == nullptr) return recipe.type_for(trait.role);
  const Json& mix = field_of((*trait.part->family)["mixes"], recipe.name);
  if (!mix.is_object()) return recipe.type_for(trait.role);
  const Scope scope = tables_of(*trait.part).facts.scope().with("block", trait.block);
  for (const Role role : {trait.role, Role::linear}) {
    for (const auto& [name, formula] : mix.items()) {
      const Json type = role_named(name) == role ? evaluate(formula, scope) : Json();
      if (type.is_string()) return find_recipe(type.get<std::string>()).base;
    }
  }
  return recipe.base;
}

}  // namespace weightcast
