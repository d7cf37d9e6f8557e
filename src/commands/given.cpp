#include "commands/given.h"

#include <charconv>

#include "commands/option_values.h"
#include "core/fail.h"
#include "core/text/text.h"

namespace weightcast::commands {

void Given::refuse() const {
  if (type == Type::list || type == Type::model) {
    fail<WrongType>("{} cannot be {}", label, type == Type::list ? "this list" : "an open model");
  }
  fail<WrongType>("{} cannot be {}", label, type == Type::text ? quote(text) : text);
}

void Given::store(bool& value) const {
  if (type != Type::boolean) refuse();
  value = text == "true";
}

void Given::store(std::string& value) const {
  if (type != Type::text) refuse();
  value = text;
}

void Given::store(std::filesystem::path& value) const { value = path_from_text(as<std::string>()); }

void Given::store(Source& value) const {
  value = type == Type::model ? source : Source{as<std::filesystem::path>()};
}

const std::string& Given::numeral() const {
  if (type != Type::number && type != Type::text) refuse();
  return text;
}

void Given::store(double& value) const {
  const std::optional<double> number = parse_number(numeral());
  if (!number) fail<UsageError>("{} takes a number, not {}", label, quote(text));
  value = *number;
}

std::uint64_t Given::whole_number() const {
  std::uint64_t number = 0;
  const char* end = numeral().data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  if (stop != end || error != std::errc{}) {
    fail<UsageError>("{} takes a whole number, not {}", label, quote(text));
  }
  return number;
}

}  // namespace weightcast::commands
