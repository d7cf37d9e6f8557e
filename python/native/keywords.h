#pragma once

// Fills the structs of src/commands from the keywords of a Python call.

#include "bindings.h"
#include "commands/fields.h"

namespace weightcast::python {

using Keywords = nb::typed<nb::mapping, nb::str, nb::object>;

/// Gives each field its keyword's value. Other keywords are passed over.
void fill(const commands::Fields& fields, const Keywords& keywords);

/// A struct whose options its member `describe` lists, filled from the keywords.
template <typename Options>
Options filled(const Keywords& keywords) {
  Options options;
  commands::Fields fields;
  options.describe(fields);
  fill(fields, keywords);
  return options;
}

/// The same for a struct of the library, whose options are listed in commands/option_table.h.
template <typename Options>
Options filled(const Keywords& keywords, void (*describe)(commands::Fields&, Options&)) {
  Options options;
  commands::Fields fields;
  describe(fields, options);
  fill(fields, keywords);
  return options;
}

template <typename Options>
commands::Words keys_of() {
  Options options;
  commands::Fields fields;
  options.describe(fields);
  return fields.keys();
}

}  // namespace weightcast::python
