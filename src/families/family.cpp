#include "families/family.h"

#include <algorithm>
#include <array>
#include <deque>
#include <map>

#include "core/fail.h"
#include "core/text/text.h"
#include "families/built_in.h"
#include "families/formula.h"

namespace weightcast {
namespace {

using Type = Json::value_t;

struct Field {
  std::string_view name;
  Type type;
};

constexpr auto fields = std::to_array<Field>({
    {"name", Type::string},         {"title", Type::string},    {"extends", Type::string},
    {"purpose", Type::string},      {"signs", Type::object},    {"variant", Type::string},
    {"architecture", Type::string}, {"prefix", Type::string},   {"optional_prefix", Type::string},
    {"sensitive", Type::array},     {"f32", Type::array},       {"roles", Type::object},
    {"mixes", Type::object},        {"ranks", Type::object},    {"let", Type::object},
    {"groups", Type::object},       {"names", Type::array},     {"unnamed", Type::array},
    {"decoder", Type::array},       {"config", Type::object},   {"assumed", Type::object},
    {"needs", Type::array},         {"gguf", Type::object},     {"pipeline", Type::object},
    {"adapters", Type::object},     {"defining", Type::array},  {"doubtful", Type::array},
    {"before", Type::array},        {"programs", Type::object}, {"hub", Type::object},
});

/// The fields that hold for one family only, and not for those that extend it.
constexpr auto uninherited_fields = std::to_array<std::string_view>(
    {"name", "title", "signs", "variant", "before", "programs", "hub"});

constexpr auto purposes = std::to_array<std::pair<std::string_view, Purpose>>(
    {{"denoiser", Purpose::denoiser}, {"vae", Purpose::vae}, {"text", Purpose::text}});

void check_fields(const Json& description) {
  if (!description.is_object()) fail<FormatError>("it is not a JSON object");
  for (const auto& [key, value] : description.items()) {
    const auto* field = std::ranges::find(fields, key, &Field::name);
    if (field == fields.end()) {
      std::vector<std::string_view> names;
      for (const Field& each : fields) names.push_back(each.name);
      fail<FormatError>("{} is no field of a family; those are {}", quote(key),
                        fmt::join(names, ", "));
    }
    if (value.type() != field->type && !value.is_null()) {
      fail<FormatError>("{} must be a JSON {}", quote(key), Json(field->type).type_name());
    }
  }
}

std::vector<Naming> namings_in(const Json& signs) {
  std::vector<Naming> namings;
  for (const auto& [name, list] : signs.items()) {
    std::vector<std::string> texts = strings_in(list);
    if (texts.empty() || texts.front().starts_with('=')) {
      fail<FormatError>("the signs of {} must start with the name of a tensor", quote(name));
    }
    if (std::ranges::count(namings, side_of(name), &Naming::side) > 0) {
      fail<FormatError>("a family has at most two namings, one of them diffusers or transformers");
    }
    namings.push_back({name, side_of(name), texts.front(), {texts.begin() + 1, texts.end()}});
  }
  return namings;
}

std::vector<Slot> slots_in(const Json& components, const std::string& own_name) {
  std::vector<Slot> slots;
  for (const auto& [component, entry] : components.items()) {
    const std::vector<std::string> family = strings_in(field_of(entry, "family"));
    const std::vector<std::string> naming = strings_in(field_of(entry, "naming"));
    slots.push_back({component, family.empty() ? own_name : family.front(),
                     strings_in(field_of(entry, "prefix")),
                     naming.empty() ? Side::native : side_of(naming.front()), entry});
    if (slots.back().prefixes.empty()) fail<FormatError>("{} has no prefix", quote(component));
  }
  return slots;
}

/// `Json::merge_patch`, but it moves the values. Copying the tables would slow every start.
void move_patch(Json& target, Json patch) {
  if (!patch.is_object()) return target.swap(patch);
  if (!target.is_object()) target = Json::object();
  for (auto& [key, value] : patch.get_ref<Json::object_t&>()) {
    if (value.is_null()) {
      target.erase(key);
    } else {
      move_patch(target[key], std::move(value));
    }
  }
}

Family build(Json own, const std::vector<const Family*>& known) {
  check_fields(own);
  Family family{.description = Json::object()};
  if (const Json& parent = field_of(own, "extends"); !parent.is_null()) {
    const auto found = std::ranges::find(known, parent.get<std::string>(), &Family::name);
    if (found == known.end()) {
      fail<FormatError>("it extends {}, which is unknown", dump_json(parent));
    }
    for (const auto& [key, value] : (*found)->description.items()) {
      if (std::ranges::count(uninherited_fields, key) == 0) family.description[key] = value;
    }
  }
  move_patch(family.description, std::move(own));
  family.name = family.description.value("name", "");
  if (family.name.empty()) fail<FormatError>("it has no name");
  family.title = family.description.value("title", family.name);
  const auto* purpose = std::ranges::find(purposes, family.description.value("purpose", "denoiser"),
                                          &decltype(purposes)::value_type::first);
  if (purpose == purposes.end()) fail<FormatError>("its purpose must be denoiser, vae or text");
  family.purpose = purpose->second;
  family.optional_prefix = family.description.value("optional_prefix", "");
  family.namings = namings_in(family["signs"]);
  family.slots = slots_in(field_of(family["pipeline"], "components"), family.name);
  return family;
}

/// Builds the families that are compiled in, and puts them in order.
class BuiltInFamilies {
 public:
  BuiltInFamilies() {
    for (const std::string_view text : built_in_descriptions()) {
      Json own = Json::parse(text);
      const std::string name = own.at("name");
      waiting_[name] = std::move(own);
    }
    while (!waiting_.empty()) add(waiting_.begin()->first);
    std::ranges::stable_sort(in_order_, std::greater(), &Family::purpose);
  }

  const std::vector<const Family*>& in_order() const { return in_order_; }

 private:
  /// Puts the family first, once all those that must be tried after it are there.
  void add(const std::string& name) {
    auto entry = waiting_.extract(name);
    if (!entry) return;
    for (const char* field : {"extends", "before"}) {
      for (const std::string& later : strings_in(field_of(entry.mapped(), field))) add(later);
    }
    Family& family = built_.emplace_back(build(std::move(entry.mapped()), in_order_));
    family.is_built_in = true;
    in_order_.insert(in_order_.begin(), &family);
  }

  std::map<std::string, Json> waiting_;
  std::deque<Family> built_;
  std::vector<const Family*> in_order_;
};

}  // namespace

Side side_of(std::string_view naming) {
  return naming == "diffusers" || naming == "transformers" ? Side::huggingface : Side::native;
}

const Naming* Family::naming(Side side) const {
  const auto found = std::ranges::find(namings, side, &Naming::side);
  return found == namings.end() ? nullptr : &*found;
}

const Slot* Family::slot(std::string_view component) const {
  const auto found = std::ranges::find(slots, component, &Slot::component);
  return found == slots.end() ? nullptr : &*found;
}

const std::vector<const Family*>& built_in_families() {
  static const BuiltInFamilies all;
  return all.in_order();
}

std::vector<const Family*> families(const Context& context) {
  std::vector<const Family*> all = built_in_families();
  for (const auto& family : context.families) all.insert(all.begin(), family.get());
  return all;
}

const Family* find_family(std::string_view name, const Context& context) {
  const std::vector<const Family*> all = families(context);
  const auto found = std::ranges::find(all, name, &Family::name);
  return found == all.end() ? nullptr : *found;
}

std::shared_ptr<const Family> parse_family(std::string_view text, const Context& context) {
  const Json description = parse_json(text);
  check_syntax(description);
  auto family = std::make_shared<const Family>(build(description, families(context)));
  if (family->namings.empty()) fail<FormatError>("it has no signs by which to recognise it");
  return family;
}

std::vector<std::string> strings_in(const Json& value) {
  std::vector<std::string> strings;
  for (const Json& item : value) {
    if (!item.is_string()) fail<FormatError>("expected text, not {}", quote(dump_json(item)));
    strings.push_back(item.get<std::string>());
  }
  return strings;
}

Pattern any_of_globs(const Json& globs) { return Pattern::any_glob(strings_in(globs)); }

}  // namespace weightcast
