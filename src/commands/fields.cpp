#include "commands/fields.h"

#include <algorithm>

namespace weightcast {

std::string OptionName::key() const {
  if (!key_.empty()) return key_;
  std::string key = flag();
  key.erase(0, key.find("--") + 2);
  std::ranges::replace(key, '-', '_');
  return key;
}

void Fields::option(const Name& name, const std::string& help, const Words& choices,
                    std::string& value) {
  text(name, help, choices, [&value](const std::string& given) { value = given; });
}

void Fields::option(const Name& name, const std::string& help, std::string& value) {
  option(name, help, {}, value);
}

void Fields::repeated(const Name& name, const std::string& help, Words& values) {
  texts(name, help, [&values](const std::string& given) { values.push_back(given); });
}

}  // namespace weightcast
