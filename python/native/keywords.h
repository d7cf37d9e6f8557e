#pragma once

// Fills the library's option structs from the keywords of a Python call.

#include "bindings.h"
#include "commands/fields.h"

namespace weightcast::python {

/// Reads each option as it is declared. A keyword that is missing or None leaves the default, and
/// one of the wrong type raises TypeError.
class Keywords final : public Fields {
 public:
  explicit Keywords(nb::object mapping) : mapping_(std::move(mapping)) {}

  /// The keys that have been declared.
  const Words& keys() const { return keys_; }

  /// Reads a keyword as `value`'s type. Options that the command lacks are declared with this.
  template <typename T>
  void read(const std::string& key, T& value) {
    if (const nb::object given = find(key); !given.is_none()) value = as<T>(key, given);
  }

  void group(const std::string& /*heading*/) override {}
  void flag(const Name& name, const std::string& help, bool& value) override;
  void text(const Name& name, const std::string& help, const Words& choices,
            const Take<std::string>& take) override;
  void path(const Name& name, const std::string& help, std::filesystem::path& value) override;
  void number(const Name& name, const std::string& help, const Take<double>& take) override;
  void whole_number(const Name& name, const std::string& help,
                    const Take<std::uint64_t>& take) override;
  void size(const Name& name, const std::string& help, std::uint64_t& value) override;
  void token(const Name& name, const std::string& help, HubOptions& hub) override;
  void texts(const Name& name, const std::string& help, const Take<std::string>& take) override;
  void pairs(const Name& name, const std::string& help, const Words& choices, Split split,
             const Take<Pair>& take) override;
  void metadata(const Name& name, const std::string& help, Metadata& values) override;

 private:
  nb::object find(const std::string& key);

  [[noreturn]] static void refuse(const std::string& key, nb::handle given);

  template <typename T>
  static T as(const std::string& key, nb::handle given) {
    T value{};
    if (!nb::try_cast(given, value)) refuse(key, given);
    return value;
  }

  template <typename T>
  void pass(const Name& name, const Take<T>& take) {
    if (const nb::object given = find(name.key()); !given.is_none()) take(as<T>(name.key(), given));
  }

  nb::object mapping_;
  Words keys_;
};

/// Binds a struct that is made from a mapping of keywords, which `describe` declares. The class
/// lists them as `keys`.
template <typename Options, typename Describe>
nb::class_<Options> bind_keywords(nb::module_& module, const char* name, Describe describe) {
  nb::class_<Options> bound(module, name);
  bound.def("__init__", [describe](Options* self, const nb::object& mapping) {
    Keywords keywords(mapping);
    Options options;
    describe(keywords, options);
    new (self) Options(std::move(options));
  });
  Keywords none{nb::dict()};
  Options defaults;
  describe(none, defaults);
  bound.attr("keys") = none.keys();
  return bound;
}

}  // namespace weightcast::python
