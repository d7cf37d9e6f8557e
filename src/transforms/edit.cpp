#include "transforms/edit.h"

#include <charconv>
#include <concepts>

#include "core/fail.h"
#include "core/pattern.h"
#include "core/text.h"

namespace weightcast {

Model select(const Model& model, const std::vector<std::string>& include,
             const std::vector<std::string>& exclude, const Context& context) {
  Globs included(include);
  Globs excluded(exclude);
  Model result = model.without_tensors();
  for (const NamedTensor& entry : model.tensors()) {
    const bool is_included = include.empty() || included.match(entry.name);
    if (!excluded.match(entry.name) && is_included) result.add(entry);
  }
  for (const std::string& glob : included.unused())
    context.warn("--include " + quote(glob) + " matches no tensor");
  for (const std::string& glob : excluded.unused())
    context.warn("--exclude " + quote(glob) + " matches no tensor");
  if (result.tensors().empty() && !model.tensors().empty()) {
    fail<UsageError>(
        "--include and --exclude leave no tensor; a glob must match a whole name, as in "
        "'encoder.*'");
  }
  return result;
}

Model rename(const Model& model, const std::vector<Rename>& renames, const Context& context) {
  std::vector<NamedTensor> entries = model.tensors();
  for (const auto& [pattern, to] : renames) {
    const bool at_start = pattern.starts_with('^');
    const std::string_view from = std::string_view(pattern).substr(at_start ? 1 : 0);
    bool matched = false;
    for (NamedTensor& entry : entries) {
      const std::size_t at = entry.name.find(from);
      if (at == std::string::npos || (at_start && at > 0)) continue;
      entry.name.replace(at, from.size(), to);
      matched = true;
    }
    if (!matched) context.warn("--rename " + quote(pattern) + " matches no tensor");
  }
  Model result = model.without_tensors();
  for (NamedTensor& entry : entries) {
    if (result.find(entry.name) != nullptr)
      fail<UsageError>("--rename gives two tensors the name {}", quote(entry.name));
    result.add(std::move(entry));
  }
  return result;
}

Model under_prefix(const Model& model, std::string_view prefix) {
  Model result = model.without_tensors();
  for (NamedTensor entry : model.tensors()) {
    if (!entry.name.starts_with(prefix)) continue;
    entry.name.erase(0, prefix.size());
    result.add(std::move(entry));
  }
  return result;
}

void set_metadata(Metadata& metadata, const Metadata& changes) {
  for (const auto& change : changes) {
    const auto [entry, is_new] = metadata.insert(change);
    if (is_new) continue;
    Value& value = entry->second;
    const auto* text = std::get_if<std::string>(&change.second);
    value = text == nullptr
                ? change.second
                : located("--set " + quote(change.first), [&] { return parse_like(value, *text); });
  }
}

Value parse_like(const Value& like, std::string_view text) {
  const auto parse = [&]<typename T>(const T& /*example*/) -> Value {
    if constexpr (std::same_as<T, std::string>) {
      return std::string(text);
    } else if constexpr (std::same_as<T, bool>) {
      if (lowercase(text) != "true" && lowercase(text) != "false")
        fail<UsageError>("{} is not true or false", quote(text));
      return lowercase(text) == "true";
    } else if constexpr (std::is_arithmetic_v<T>) {
      T number{};
      const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
      if (error != std::errc() || end != text.data() + text.size()) {
        const char* kind = std::floating_point<T> ? "float"
                           : std::is_signed_v<T>  ? "integer"
                                                  : "unsigned integer";
        fail<UsageError>("{} is not a {}-bit {}", quote(text), 8 * sizeof(T), kind);
      }
      return number;
    } else {
      fail<UsageError>("it holds a list, which text cannot replace");
    }
  };
  return std::visit(parse, like);
}

}  // namespace weightcast
