#include "keywords.h"

#include "commands/option_values.h"
#include "transforms/edit.h"

namespace weightcast::python {
namespace {

/// The pairs of a mapping, or of any other collection. What is false, like None, has none.
std::vector<std::pair<nb::object, nb::object>> pairs_in(const std::string& key,
                                                        const nb::object& given) {
  std::vector<std::pair<nb::object, nb::object>> pairs;
  if (!nb::bool_(given)) return pairs;
  for (const nb::handle each : nb::hasattr(given, "items") ? given.attr("items")() : given) {
    const nb::tuple pair(each);
    if (pair.size() != 2) throw nb::value_error((key + " takes a dict, or pairs").c_str());
    pairs.emplace_back(pair[0], pair[1]);
  }
  return pairs;
}

}  // namespace

nb::object Keywords::find(const std::string& key) {
  keys_.push_back(key);
  return mapping_.attr("get")(key);
}

void Keywords::refuse(const std::string& key, nb::handle given) {
  const nb::object shown = nb::module_::import_("reprlib").attr("repr")(given);
  PyErr_Format(PyExc_TypeError, "%s cannot be %U", key.c_str(), shown.ptr());
  throw nb::python_error();
}

void Keywords::flag(const Name& name, const std::string& /*help*/, bool& value) {
  read(name.key(), value);
}

void Keywords::text(const Name& name, const std::string& /*help*/, const Words& /*choices*/,
                    const Take<std::string>& take) {
  pass(name, take);
}

void Keywords::path(const Name& name, const std::string& /*help*/, std::filesystem::path& value) {
  read(name.key(), value);
}

void Keywords::number(const Name& name, const std::string& /*help*/, const Take<double>& take) {
  pass(name, take);
}

void Keywords::whole_number(const Name& name, const std::string& /*help*/,
                            const Take<std::uint64_t>& take) {
  pass(name, take);
}

void Keywords::size(const Name& name, const std::string& /*help*/, std::uint64_t& value) {
  const nb::object given = find(name.key());
  if (given.is_none()) return;
  value = parse_size(name.key(), as<std::string>(name.key(), nb::str(nb::handle(given))));
}

void Keywords::token(const Name& name, const std::string& /*help*/, HubOptions& hub) {
  const nb::object given = find(name.key());
  if (nb::isinstance<nb::bool_>(given)) {
    hub.no_stored_token = !nb::cast<bool>(given);
  } else if (!given.is_none()) {
    hub.token = as<std::string>(name.key(), given);
  }
}

void Keywords::texts(const Name& name, const std::string& /*help*/, const Take<std::string>& take) {
  const nb::object given = find(name.key());
  if (given.is_none()) return;
  for (const nb::handle each : nb::isinstance<nb::str>(given) ? nb::make_tuple(given) : given) {
    take(as<std::string>(name.key(), each));
  }
}

void Keywords::pairs(const Name& name, const std::string& /*help*/, const Words& /*choices*/,
                     Split /*split*/, const Take<Pair>& take) {
  const std::string key = name.key();
  for (const auto& [first, second] : pairs_in(key, find(key))) {
    take({as<std::string>(key, first), as<std::string>(key, second)});
  }
}

/// Each value is a type and a text, as weightcast.metadata makes them.
void Keywords::metadata(const Name& name, const std::string& /*help*/, Metadata& values) {
  const std::string key = name.key();
  for (const auto& [first, second] : pairs_in(key, find(key))) {
    const auto entry = as<std::string>(key, first);
    const auto [type, written] = as<Pair>(key, second);
    values.insert_or_assign(entry, parse_setting(entry, type, written));
  }
}

}  // namespace weightcast::python
