#include "transforms/edit.h"

#include "core/fail.h"
#include "core/text/pattern.h"
#include "core/text/text.h"
#include "core/text/value_types.h"

namespace weightcast {

Model filter(const Model& model, const std::function<bool(const std::string& name)>& keeps) {
  Model result = model.without_tensors();
  for (const NamedTensor& entry : model.tensors()) {
    if (keeps(entry.name)) result.add(entry);
  }
  return result;
}

Model select(const Model& model, const std::vector<std::string>& include,
             const std::vector<std::string>& exclude, const Context& context) {
  Globs included(include);
  Globs excluded(exclude);
  Model result = filter(model, [&](const std::string& name) {
    const bool is_included = include.empty() || included.match(name);
    return !excluded.match(name) && is_included;
  });
  for (const std::string& glob : included.unused()) {
    context.warn("--include " + quote(glob) + " matches no tensor");
  }
  for (const std::string& glob : excluded.unused()) {
    context.warn("--exclude " + quote(glob) + " matches no tensor");
  }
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
    if (result.find(entry.name) != nullptr) {
      fail<UsageError>("--rename gives two tensors the name {}", quote(entry.name));
    }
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
    value = text == nullptr ? change.second : parse_setting(change.first, type_name(value), *text);
  }
}

Value parse_setting(std::string_view key, std::string_view type, std::string_view text) {
  std::optional<Value> value = parse_value(type, text);
  if (!value) fail<UsageError>("--set {}: {} is not of type {}", quote(key), quote(text), type);
  return *std::move(value);
}

}  // namespace weightcast
