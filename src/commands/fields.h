#pragma once

// A verb's options as data. The command's parser, its help and completion, JSON requests and
// Python's keywords are all driven by this list.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "commands/given.h"

namespace weightcast::commands {

using Words = std::vector<std::string>;

/// An option's names on the command line and in a request.
struct OptionName {
  OptionName(const char* flag_and_value);
  /// For an option whose key is not spelled like its flag, and for an argument.
  OptionName(const char* own_key, const char* shown) : key(own_key), usage(shown) {}

  /// "cache_dir"
  std::string key;
  /// The flag and what --help calls its value, as in "--cache-dir DIR". Shells complete a MODEL,
  /// FILE, FOLDER or DIR as a path. An argument has no flag: "MODEL", or "[OUT]" if it is optional.
  std::string usage;

  /// "--cache-dir", or "-m,--message"
  std::string flag() const { return usage.substr(0, usage.find(' ')); }
  bool is_argument() const { return !usage.starts_with('-'); }
  bool is_required() const { return is_argument() && !usage.starts_with('['); }
};

struct Field {
  enum class Type : std::uint8_t { boolean, text, path, number, integer, size, model, lora, pair };
  /// Where an option is offered. Keys are those of a JSON request and Python's keywords.
  enum class Reach : std::uint8_t { everywhere, command_line, keys };
  using Take = std::function<void(const Given&)>;

  OptionName name;
  std::string help;
  Type type;
  Take take;
  std::string group;
  Reach reach = Reach::everywhere;
  /// Whether the flag may be repeated, and the key may have a list.
  bool is_repeated = false;
  /// For help, completion and forms. Only the library refuses a name.
  Words choices{};

  /// Takes a value, or each of a list's if the option is repeated. No value leaves the default.
  void give(const Given& given) const;
};

/// The type that a member's values have.
template <typename T>
constexpr Field::Type type_of() {
  using enum Field::Type;
  if constexpr (std::same_as<T, std::string>) {
    return text;
  } else if constexpr (std::same_as<T, std::filesystem::path>) {
    return path;
  } else if constexpr (std::is_arithmetic_v<T>) {
    return std::same_as<T, bool> ? boolean : std::floating_point<T> ? number : integer;
  } else if constexpr (std::same_as<T, Source>) {
    return model;
  } else {
    return type_of<typename T::value_type>();
  }
}

/// Each function that adds a row says where the value goes if one is given.
class Fields {
 public:
  using Name = OptionName;
  using Pair = std::pair<std::string, std::string>;
  /// Cuts the text of a pair in two.
  using Split = Pair (*)(std::string_view usage, std::string_view text);

  std::vector<Field> rows;
  /// Command lines for --help, without the program's name.
  Words examples;

  /// The heading under which --help lists the rows that follow; empty is the usual one.
  void group(std::string heading) { group_ = std::move(heading); }
  /// Limits where the rows that `describe` adds are offered.
  void only(Field::Reach reach, const std::function<void()>& describe);

  Field& add(const Name& name, std::string help, Field::Type type, Field::Take take);
  Field& repeated(const Name& name, std::string help, Field::Type type, Field::Take take);

  /// An option whose value is stored as it is. It is repeated if `value` is a vector.
  template <typename T>
  Field& option(const Name& name, std::string help, T& value, Words choices = {}) {
    Field& field = add(name, std::move(help), type_of<T>(),
                       [&value](const Given& given) { given.store(value); });
    field.is_repeated = requires { value.emplace_back(); };
    field.choices = std::move(choices);
    return field;
  }

  /// A whole number from 1 to `most`.
  Field& count(const Name& name, std::string help, unsigned most, unsigned& value);
  /// Bytes, as a number or as text such as "5GB".
  Field& size(const Name& name, std::string help, std::uint64_t& value);
  /// Pairs, each given as text such as "A=B" or as a list of two.
  void pairs(const Name& name, std::string help, Split split,
             const std::function<void(const Pair&)>& take, Words choices = {});

  /// The rows that a request may name. Of two with one key, the first counts.
  std::vector<Field> with_keys() const;
  Words keys() const;

 private:
  std::string group_;
};

}  // namespace weightcast::commands
