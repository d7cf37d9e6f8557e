// Reads a family's JSON description into a `Family`, and refuses any field that is faulty.

#include <algorithm>
#include <functional>
#include <utility>

#include "core/fail.h"
#include "core/text/text.h"
#include "families/family.h"

namespace weightcast {
namespace {

using Type = Json::value_t;

const Json& of_type(const Json& value, Type type) {
  if (value.type() != type) fail<FormatError>("it must be a JSON {}", Json(type).type_name());
  return value;
}
const Json& of_type(Json&& temporary, Type type) = delete;

std::string string_in(const Json& value) { return of_type(value, Type::string).get<std::string>(); }

/// The value that `name` stands for among the pairs in `choices`, each of which is `what`.
template <typename T, typename Choices = std::initializer_list<std::pair<std::string_view, T>>>
T chosen(std::string_view name, std::string_view what, const Choices& choices) {
  std::vector<std::string_view> names;
  for (const auto& choice : choices) {
    if (choice.first == name) return choice.second;
    names.push_back(choice.first);
  }
  fail<FormatError>("{} is no {}; those are {}", quote(name), what, fmt::join(names, ", "));
}

// clang-format off
/// Has a `read` for the type of each member. They call each other, which a class allows in any
/// order.
class DescriptionReader {
 public:
  explicit DescriptionReader(const Context& context) : context_(context) {}

  void read(const Json& value, Family& family) {
    using enum Type;
    read_fields(value, {
        {"name", family.name}, {"title", family.title}, {"variant", family.variant, string},
        {"before", family.before, array}, {"purpose", family.purpose}, {"signs", family.namings},
        {"architecture", family.architecture, string},
        {"prefix", family.prefix}, {"optional_prefix", family.optional_prefix},
        {"modules", family.modules, array}, {"comfyui_folder", family.comfyui_folder},
        {"companions", family.companions, object},
        {"sensitive", family.sensitive, array}, {"f32", family.f32, array},
        {"roles", family.roles}, {"mixes", family.mixes}, {"ranks", family.ranks},
        {"names", family.names, array}, {"groups", family.groups, object},
        {"unnamed", family.unnamed, array}, {"decoder", family.decoder, array},
        {"let", family.let, object}, {"config", family.config, object},
        {"assumed", family.assumed, object}, {"needs", family.needs, array},
        {"doubtful", family.doubtful, array}, {"defining", family.defining, array},
        {"adapters", family.adapters}, {"gguf", family.gguf}, {"pipeline", family.pipeline},
        {"single_file", family.single_file}, {"uncertain_qkv", family.uncertain_qkv},
        {"respell", family.respell}, {"tokenizer_tensor", family.tokenizer_tensor, string},
        {"programs", family.programs}, {"hub", family.hub}});
  }

 private:
  using Reading = std::function<void(DescriptionReader&, const Json&)>;

  /// A key of a JSON object, and the member that takes its value. `type` narrows what that accepts.
  struct Field : std::pair<std::string_view, Reading> {
    template <typename T>
    Field(std::string_view key, T& member, Type type = Type::null)
        : pair(key, [&member, type](DescriptionReader& reader, const Json& value) {
            reader.read(type == Type::null ? value : of_type(value, type), member);
          }) {}
  };

  void read_fields(const Json& object, std::initializer_list<Field> fields) {
    const bool is_inner = std::exchange(has_begun_, true);
    for (const auto& [key, value] : of_type(object, Type::object).items()) {
      // The first version of the format allowed any key in an inner object.
      if (is_inner && std::ranges::count(fields, key, &Field::first) == 0) {
        context_.warn(fmt::format("a family's {} is no field, and is passed over", quote(key)));
        continue;
      }
      const Reading reading = chosen<Reading>(key, "field here", fields);
      located(quote(key), [&] { reading(*this, value); });
    }
  }

  static void read(const Json& value, Json& json) { json = value; }
  static void read(const Json& value, Strings& strings) { strings = strings_in(value); }
  static void read(const Json& value, std::string& text) { text = string_in(value); }
  static void read(const Json& value, bool& flag) { flag = of_type(value, Type::boolean); }
  static void read(const Json& value, Side& side) { side = side_of(string_in(value)); }

  static void read(const Json& value, std::uint64_t& number) {
    number = of_type(value, Type::number_unsigned);
  }

  static void read(const Json& value, Purpose& purpose) {
    std::vector<std::pair<std::string_view, Purpose>> choices;
    for (const PurposeNames& names : purpose_names) {
      choices.emplace_back(names.in_description, static_cast<Purpose>(choices.size()));
    }
    purpose = chosen<Purpose>(string_in(value), "purpose", choices);
  }

  static void read(const Json& value, Takes& takes) {
    takes = chosen<Takes>(string_in(value), "choice of namings",
                          {{"usual", Takes::usual}, {"either", Takes::either}});
  }

  template <typename T>
  void read(const Json& value, std::optional<T>& optional) { read(value, optional.emplace()); }

  template <typename T>
  void read(const Json& object, ByName<T>& map) {
    for (const auto& [key, value] : of_type(object, Type::object).items()) {
      located(quote(key), [&] { read(value, map[key]); });
    }
  }

  template <typename T>
  void read(const Json& object, std::vector<std::pair<Role, T>>& by_role) {
    for (const auto& [name, value] : of_type(object, Type::object).items()) {
      const Role role = chosen<Role>(name, "role", {
          {"head", Role::head}, {"value", Role::value}, {"fused_qkv", Role::fused_qkv},
          {"attention_output", Role::attention_output}, {"down", Role::down},
          {"linear", Role::linear}});
      read(value, by_role.emplace_back(role, T()).second);
    }
  }

  static void read(const Json& signs, std::vector<Naming>& namings) {
    for (const auto& [name, list] : of_type(signs, Type::object).items()) {
      const Strings texts = strings_in(list);
      if (texts.empty() || texts.front().starts_with('=')) {
        fail<FormatError>("the signs of {} must start with the name of a tensor", quote(name));
      }
      if (std::ranges::count(namings, side_of(name), &Naming::side) > 0) {
        fail<FormatError>("there are at most two namings, one of them diffusers or transformers");
      }
      namings.push_back({name, side_of(name), texts.front(), {texts.begin() + 1, texts.end()}});
    }
  }

  void read(const Json& value, PipelineLayout& pipeline) {
    read_fields(value, {
        {"index", pipeline.index}, {"scheduler", pipeline.scheduler}, {"doubt", pipeline.doubt},
        {"components", pipeline.slots}});
  }

  void read(const Json& components, std::vector<Slot>& slots) {
    for (const auto& [component, entry] : of_type(components, Type::object).items()) {
      Slot& slot = slots.emplace_back(Slot{component, ""});
      read_fields(entry, {
          {"family", slot.family}, {"prefix", slot.prefixes}, {"naming", slot.side_in_file},
          {"assumed", slot.assumed, Type::object}, {"unused", slot.unused},
          {"identity", slot.identity}, {"or", slot.alternatives}, {"library", slot.library},
          {"is_inner", slot.is_inner}});
      if (slot.prefixes.empty()) fail<FormatError>("{} has no prefix", quote(component));
    }
  }

  void read(const Json& value, SingleFile& file) {
    read_fields(value, {{"tensors", file.tensors, Type::object},
                        {"metadata", file.metadata, Type::object},
                        {"settings", file.settings, Type::object},
                        {"respell", file.respell}});
  }

  void read(const Json& value, UncertainQkv& qkv) {
    read_fields(value, {{"tensors", qkv.tensors},
                        {"head_size", qkv.head_size},
                        {"interleaved_in", qkv.interleaved_in}});
  }

  void read(const Json& value, AdapterRules& rules) {
    read_fields(value, {
        {"signs", rules.signs}, {"unlike", rules.unlike}, {"is_vague", rules.is_vague},
        {"names", rules.names}, {"alike", rules.alike}, {"unloaded", rules.unloaded},
        {"comfyui_prefix", rules.comfyui_prefix}, {"kohya", rules.kohya},
        {"widen", rules.widen}, {"replaces_norms", rules.replaces_norms}});
  }

  void read(const Json& value, GgufMetadata& gguf) {
    Strings required;
    read_fields(value, {{"keys", gguf.keys}, {"required", required}, {"implied", gguf.implied}});
    for (auto& key : gguf.keys) key.is_required = std::ranges::count(required, key.name) > 0;
  }

  static void read(const Json& rows, std::vector<GgufMetadata::Key>& keys) {
    for (const Json& row : of_type(rows, Type::array)) {
      if (!row.is_array() || row.size() < 3) {
        fail<FormatError>("{} is not a key, its type and its name in the config", dump_json(row));
      }
      keys.push_back({string_in(row[0]), string_in(row[1]), string_in(row[2]),
                      row.size() > 3 ? row[3] : Json()});
    }
  }

  static void read(const Json& rows, std::vector<Respelling>& respellings) {
    for (const Json& row : of_type(rows, Type::array)) {
      const Strings texts = strings_in(row);
      if (texts.size() != 2) fail<FormatError>("{} is not an old and a new text", dump_json(row));
      respellings.push_back({texts[0], texts[1]});
    }
  }

  void read(const Json& value, Program& program) {
    read_fields(value, {
        {"gguf", program.gguf}, {"file", program.file}, {"folder", program.folder},
        {"architectures", program.architectures}, {"needs_tokenizer", program.needs_tokenizer},
        {"needs", program.needs}, {"lora", program.lora}, {"lora_misses", program.lora_misses}});
  }

  void read(const Json& value, HubEntry& hub) {
    read_fields(value, {
        {"pattern", hub.pattern}, {"tag", hub.tag}, {"task", hub.task}, {"rank", hub.rank}});
  }

  const Context& context_;
  bool has_begun_ = false;
};
// clang-format on

}  // namespace

Family parse_family(Json description, const Context& context) {
  Family family;
  family.heritage = Json::object();
  if (const Json& name = field_of(of_type(description, Type::object), "extends"); !name.is_null()) {
    const Family* parent = find_family(string_in(name), context);
    if (parent == nullptr) fail<FormatError>("it extends {}, which is unknown", dump_json(name));
    family.heritage = parent->heritage;
  }
  description.erase("extends");
  family.heritage.merge_patch(description);
  DescriptionReader(context).read(family.heritage, family);
  for (const char* own : {"name", "title", "signs", "variant", "companions", "respell", "before",
                          "programs", "hub"}) {
    family.heritage.erase(own);
  }
  if (family.name.empty()) fail<FormatError>("it has no name");
  if (family.title.empty()) family.title = family.name;
  for (Slot& slot : family.pipeline.slots) {
    if (slot.family.empty()) slot.family = family.name;
  }
  return family;
}

Strings strings_in(const Json& value) {
  Strings strings;
  for (const Json& item : value) strings.push_back(string_in(item));
  return strings;
}

}  // namespace weightcast
