#include "keywords.h"

#include <fmt/format.h>

#include "commands/verb_table.h"
#include "core/text/text.h"

namespace weightcast::python {
namespace {

using commands::Field;
using commands::Given;

std::optional<std::string> numeral_of(nb::handle value) {
  // A whole number does not go through a double, which cannot hold every seed.
  if (const nb::object whole = nb::steal(PyNumber_Index(value.ptr()))) {
    return nb::str(whole).c_str();
  }
  PyErr_Clear();
  double number = 0;
  return nb::try_cast(value, number) ? std::optional(fmt::to_string(number)) : std::nullopt;
}

Given given_of(const Field& field, nb::handle value) {
  using enum Given::Type;
  const std::string& key = field.name.key;
  if (value.is_none()) return {key, none};
  if (nb::isinstance<nb::bool_>(value)) {
    return {key, boolean, nb::cast<bool>(value) ? "true" : "false"};
  }
  if (std::string words; nb::try_cast(value, words)) return {key, text, words};
  if (std::filesystem::path path; nb::try_cast(value, path)) return {key, text, path_text(path)};
  if (const auto numeral = numeral_of(value)) return {key, number, *numeral};
  if (nb::hasattr(value, "items")) {
    if (field.type == Field::Type::pair) return given_of(field, value.attr("items")());
    const nb::object held = nb::module_::import_("weightcast.model").attr("source_of")(value);
    return {.label = key, .type = model, .source = nb::cast<commands::Source>(held)};
  }
  if (!nb::isinstance<nb::iterable>(value)) return {key, other, nb::repr(value).c_str()};
  Given given{key, list};
  for (const nb::handle item : value) given.items.push_back(given_of(field, item));
  return given;
}

}  // namespace

void fill(const commands::Fields& fields, const Keywords& keywords) {
  for (const Field& field : fields.with_keys()) {
    field.give(given_of(field, keywords.attr("get")(field.name.key)));
  }
}

void bind_verbs(nb::module_& module) {
  module.def("commands_json", commands_json);
  module.def("run_json", [](std::string_view verb, std::string_view request, const Run& run) {
    return run([&](const Context& context) { return run_json(verb, request, context); });
  });
  module.def("verb_keys", [](std::string_view verb) {
    commands::Fields fields;
    commands::make_request(verb)->describe(fields);
    return fields.keys();
  });
  module.def("run_verb", [](std::string_view verb, const Keywords& keywords, const Run& run) {
    const std::unique_ptr<commands::Request> request = commands::make_request(verb);
    commands::Fields fields;
    request->describe(fields);
    fill(fields, keywords);
    return run([&](const Job& job) { return request->run(job).report; });
  });
}

}  // namespace weightcast::python
