#include "commands/fields.h"

#include <algorithm>
#include <span>

#include "commands/option_values.h"
#include "core/fail.h"
#include "core/text/text.h"

namespace weightcast::commands {

OptionName::OptionName(const char* flag_and_value) : usage(flag_and_value) {
  key = flag().substr(usage.find("--") + 2);
  std::ranges::replace(key, '-', '_');
}

void Field::give(const Given& given) const {
  if (is_repeated && given.type == Given::Type::list) {
    std::ranges::for_each(given.items, take);
  } else if (given.type != Given::Type::none) {
    take(given);
  }
}

void Fields::only(Field::Reach reach, const std::function<void()>& describe) {
  const std::size_t first = rows.size();
  describe();
  for (Field& row : std::span(rows).subspan(first)) row.reach = reach;
}

Field& Fields::add(const Name& name, std::string help, Field::Type type, Field::Take take) {
  return rows.emplace_back(Field{name, std::move(help), type, std::move(take), group_});
}

Field& Fields::repeated(const Name& name, std::string help, Field::Type type, Field::Take take) {
  Field& field = add(name, std::move(help), type, std::move(take));
  field.is_repeated = true;
  return field;
}

Field& Fields::count(const Name& name, std::string help, unsigned most, unsigned& value) {
  return add(name, std::move(help), Field::Type::integer, [most, &value](const Given& given) {
    const auto number = given.as<std::uint64_t>();
    if (number < 1 || number > most) {
      fail<UsageError>("{} is from 1 to {}, not {}", given.label, with_commas(most), number);
    }
    value = static_cast<unsigned>(number);
  });
}

Field& Fields::size(const Name& name, std::string help, std::uint64_t& value) {
  return add(name, std::move(help), Field::Type::size,
             [&value](const Given& given) { value = parse_size(given.label, given.numeral()); });
}

void Fields::pairs(const Name& name, std::string help, Split split,
                   const std::function<void(const Pair&)>& take, Words choices) {
  repeated(name, std::move(help), Field::Type::pair, [=](const Given& given) {
    take(given.items.size() == 2
             ? Pair(given.items[0].as<std::string>(), given.items[1].as<std::string>())
             : split(name.usage, given.as<std::string>()));
  }).choices = std::move(choices);
}

std::vector<Field> Fields::with_keys() const {
  std::vector<Field> found;
  for (const Field& row : rows) {
    const auto has_its_key = [&](const Field& other) { return other.name.key == row.name.key; };
    if (row.reach != Field::Reach::command_line && std::ranges::none_of(found, has_its_key)) {
      found.push_back(row);
    }
  }
  return found;
}

Words Fields::keys() const {
  Words found;
  for (const Field& field : with_keys()) found.push_back(field.name.key);
  return found;
}

}  // namespace weightcast::commands
