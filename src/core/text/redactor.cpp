#include "core/text/redactor.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/text/json_strings.h"
#include "core/text/pattern.h"
#include "core/text/private_data.h"
#include "core/text/text.h"
#include "core/text/unicode.h"
#include "weightcast/error.h"

namespace weightcast {
namespace {

/// JSON within JSON's strings is read as prose below this depth.
constexpr int deepest_json_in_json = 4;

/// Only a key's end is matched, so a long key is cut rather than scanned again for each value.
std::string_view ending_of(std::string_view key) {
  constexpr std::size_t longest = 200;
  return key.substr(key.size() - std::min(key.size(), longest));
}

/// Replaces each of `parts` with REDACTED or a repository's id, and adds `place` to `places` if
/// there are any. The parts are views into `text`, in any order, and may overlap.
std::string redacted(std::string_view text, std::vector<std::string_view> parts,
                     const std::string& place, Redactor::Places& places) {
  if (!parts.empty()) places.insert(place);
  std::ranges::sort(parts, {}, [](std::string_view part) { return part.data(); });
  std::string result;
  std::size_t copied = 0;
  for (const std::string_view part : parts) {
    const auto start = static_cast<std::size_t>(part.data() - text.data());
    if (start >= copied) {
      const std::string repository = private_data::cached_repository(part);
      result.append(text.substr(copied, start - copied));
      result.append(repository.empty() ? redaction : repository);
    }
    copied = std::max(copied, start + part.size());
  }
  return result.append(text.substr(copied));
}

}  // namespace

// A new credential calls for a second pass: ComfyUI's `prompt` holds it under a telling key, while
// its `workflow`, which may come first, holds it under none.
void Redactor::clean(Metadata& metadata) {
  const std::size_t known = secrets_.size();
  clean_once(metadata);
  if (secrets_.size() > known) clean_once(metadata);
}

void Redactor::clean_once(Metadata& metadata) {
  for (auto entry = metadata.begin(); entry != metadata.end();) {
    auto& [key, value] = *entry;
    // A checkpoint's dictionary can have paths for its keys.
    const bool may_be_private = key.find_first_of("/\\") != std::string::npos;
    bool stays = !may_be_private || clean_text("", key, "a key", deepest_json_in_json) == key;
    if (auto* text = std::get_if<std::string>(&value); stays && text != nullptr) {
      std::optional<std::string> cleaned = clean(key, *text);
      stays = cleaned.has_value();
      if (cleaned) *text = *std::move(cleaned);
    } else if (auto* list = std::get_if<std::vector<std::string>>(&value);
               stays && list != nullptr && !private_data::is_table(key)) {
      const std::string place(ending_of(key));
      std::string_view previous;
      for (std::string& item : *list) {
        // In a command line, an option is the key of the item after it.
        item =
            clean_value(previous.starts_with("--") ? previous : place, item, place, 0).value_or("");
        previous = item;
      }
    }
    entry = stays ? std::next(entry) : metadata.erase(entry);
  }
}

std::optional<std::string> Redactor::clean(std::string_view key, std::string_view value) {
  // Most files have nothing but a word or two, and so need none of the patterns compiled.
  constexpr std::size_t shortest = 4;
  if (value.size() < shortest || private_data::is_table(key)) return std::string(value);
  const std::string place(ending_of(key));
  if (private_data::is_workflow(place, value)) findings_.workflows.insert(place);
  return clean_value(place, value, place, 0);
}

std::string Redactor::clean_file(std::string_view path, std::string_view text) {
  static const Pattern program(R"(\.(py|js|c|cu|cpp|h)$)");
  static const Pattern settings(R"(\.(ya?ml|toml|ini|cfg|conf|env)(\.\w+)?$)");
  const std::string place(path);
  if (private_data::is_vocabulary_file(path)) return std::string(text);
  if (program.found_in(path)) {
    return redacted(text, private_data::credentials_in(text), place, findings_.credentials);
  }
  if (!settings.found_in(path)) return clean_text("", text, place, 0);
  std::string rest =
      redacted(text, private_data::credentials_in_settings(text), place, findings_.credentials);
  rest = redacted(rest, private_data::local_paths_in_settings(rest), place, findings_.local_paths);
  return clean_text("", rest, place, 0);
}

std::optional<std::string> Redactor::clean_value(std::string_view key, std::string_view value,
                                                 const std::string& place, int depth) {
  const std::vector<std::string_view> marked = private_data::marked_credentials_in(value);
  if (private_data::is_credential(key, value) || secrets_.contains(value) ||
      (!marked.empty() && marked.front() == value)) {
    findings_.credentials.insert(place);
    // A short credential is not looked for elsewhere, since it could be an ordinary word.
    constexpr std::size_t shortest_known_again = 8;
    if (value.size() >= shortest_known_again) secrets_.emplace(value);
    return std::nullopt;
  }
  if (!private_data::is_local_path(key, value) || private_data::is_free_text(key)) {
    return clean_text(key, value, place, depth);
  }
  if (private_data::is_followed_by_loaders(place)) {
    findings_.followed_paths.insert(place);
    return std::string(value);
  }
  findings_.local_paths.insert(place);
  const std::string repository = private_data::cached_repository(value);
  return repository.empty() ? std::nullopt : std::optional(repository);
}

std::string Redactor::clean_text(std::string_view key, std::string_view text,
                                 const std::string& place, int depth) {
  const JsonStringEdits edits{
      [](std::string_view field) { return private_data::is_table(field); },
      [&](const std::string& field) { return clean_name(field, place); },
      [&](std::string_view field, const std::string& value) {
        const std::string_view name = ending_of(field);
        // A field's name can be private itself, and so is shown only if it is a plain word.
        static const Pattern word(R"(^[A-Za-z_][\w.-]{0,31}$)");
        const bool is_shown = depth == 0 && word.found_in(name);
        return clean_value(name.empty() ? key : name, value,
                           is_shown ? fmt::format("{}: {}", place, name) : place, depth + 1);
      }};
  if (depth < deepest_json_in_json) {
    if (std::optional<std::string> json = edit_json_strings(text, edits)) return *std::move(json);
  }
  const auto find = private_data::is_free_text(key) ? private_data::marked_credentials_in
                                                    : private_data::credentials_in;
  const std::string rest = redacted(text, find(text), place, findings_.credentials);
  return redacted(rest, private_data::home_paths_in(rest), place, findings_.local_paths);
}

// Some trainers file their tags under each dataset's path, and model managers read those tags.
std::string Redactor::clean_name(const std::string& name, const std::string& place) {
  if (!private_data::is_local_path("", name)) {
    return redacted(name, private_data::marked_credentials_in(name), place, findings_.credentials);
  }
  findings_.local_paths.insert(place);
  return names_of_paths_.emplace(name, fmt::format("folder_{}", names_of_paths_.size() + 1))
      .first->second;
}

void Redactor::report(Notes& notes) const {
  const auto add = [&](std::string_view words, const Places& places, std::string_view more = "") {
    if (!places.empty()) notes.add(fmt::format("{} {}{}", words, quote_places(places), more));
  };
  add("left out the credentials in", findings_.credentials);
  add("left out the local paths in", findings_.local_paths);
  add("kept the local paths in", findings_.followed_paths, ", which loaders follow");
  add("kept ComfyUI's graph, with its prompts, in", findings_.workflows,
      "; convert --unset KEY leaves it out");
}

bool starts_as_text(std::string_view head) {
  // A log can have stray zeros further on.
  head = head.substr(0, 4096);
  const auto zeros = static_cast<std::size_t>(std::ranges::count(head, '\0'));
  // A secret can also lie in wide text without a mark, which has zeros between its letters.
  const bool is_padded =
      zeros > head.size() / 3 && head.find(std::string(4, '\0')) == std::string_view::npos;
  return zeros == 0 || is_utf16(head) || is_padded;
}

std::string searchable_text(std::string bytes) {
  // A log may be cut off within a character, and its ASCII is still there without the zeros.
  try {
    if (is_utf16(bytes)) bytes = as_utf8(bytes);
  } catch (const FormatError&) {
    bytes.erase(0, 2);
  }
  std::erase(bytes, '\0');
  return bytes;
}

std::string quote_places(const Redactor::Places& places) {
  return quote_some(std::vector<std::string>(places.begin(), places.end()));
}

}  // namespace weightcast
