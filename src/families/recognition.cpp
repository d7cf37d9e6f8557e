#include "families/recognition.h"

#include <map>
#include <optional>

#include "families/layouts/name_map.h"
#include "families/structure.h"

namespace weightcast {

/// A family's tables, compiled for one part of a model.
struct PartTables {
  Facts facts;
  NameMap names;
  Pattern sensitive;
  Pattern f32;
  std::vector<std::pair<Role, Pattern>> roles;

  PartTables(const Part& part, const Model& model)
      : facts(*part.family, model, {}, part.prefix),
        names(facts),
        sensitive(Pattern::any_glob(part.family->sensitive.value_or(Strings()))),
        f32(Pattern::any_glob(part.family->f32)) {
    for (const auto& [role, globs] : part.family->roles) {
      roles.emplace_back(role, Pattern::any_glob(globs));
    }
  }
};

bool is_autoencoders(std::string_view name, const Trait& trait) {
  static const Pattern place(R"(^((\w+_)?vae|first_stage_model|vocoder)[./])");
  return (trait.part != nullptr && trait.part->family->purpose == Purpose::vae) ||
         place.found_in(name);
}

struct Recognition::State {
  const Model& model;
  std::vector<Part> parts;
  Roles roles;
  std::map<const Part*, PartTables> tables{};
  std::optional<Structure> structure{};

  /// Compiles them on first use, since many jobs ask only for the parts.
  const PartTables& tables_of(const Part& part) {
    return tables.try_emplace(&part, part, model).first->second;
  }

  /// The structure speaks wherever no family does. Language models have llama.cpp's mixes instead.
  Care care_by_structure(const NamedTensor& entry, const Trait& trait) {
    const Part* part = trait.part;
    if (part != nullptr && !part->is_relative() &&
        (part->family->sensitive || part->family->purpose == Purpose::text)) {
      return Care::none;
    }
    if (!structure) structure.emplace(model);
    return structure->is_sensitive(entry, trait.role) ? Care::sensitive : Care::none;
  }
};

Recognition::Recognition(const Model& model, std::vector<Part> parts)
    : state_(std::make_shared<State>(State{model, std::move(parts), Roles(model)})) {}

const Model& Recognition::model() const { return state_->model; }
const std::vector<Part>& Recognition::parts() const { return state_->parts; }

Trait Recognition::of(const NamedTensor& entry) const {
  Trait trait{
      .role = state_->roles.of(entry), .part = owner_of(entry.name, parts()), .name = entry.name};
  trait.care = state_->care_by_structure(entry, trait);
  if (trait.part == nullptr) return trait;
  const PartTables& tables = state_->tables_of(*trait.part);
  std::string& name = trait.name;
  name = name_in(*trait.part, model(), entry.name);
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

DType Recognition::type_in(const Recipe& recipe, const Trait& trait) const {
  if (trait.part == nullptr || !trait.part->family->mixes.contains(recipe.name)) {
    return recipe.type_for(trait.role);
  }
  const Scope scope = state_->tables_of(*trait.part).facts.scope().with("block", trait.block);
  for (const Role wanted : {trait.role, Role::linear}) {
    for (const auto& [role, formula] : trait.part->family->mixes.find(recipe.name)->second) {
      const Json type = role == wanted ? evaluate(formula, scope) : Json();
      if (type.is_string()) return find_recipe(type.get<std::string>()).base;
    }
  }
  return recipe.base;
}

}  // namespace weightcast
