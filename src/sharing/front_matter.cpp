#include "sharing/front_matter.h"

#include <yaml.h>

#include <memory>
#include <ranges>
#include <span>

#include "core/fail.h"
#include "core/text/pattern.h"
#include "core/text/text.h"

namespace weightcast {
namespace {

/// Frees the contents of a LibYAML object, which itself lives on the stack.
template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

const yaml_char_t* yaml_chars(std::string_view text) {
  return reinterpret_cast<const yaml_char_t*>(text.data());
}

/// The text as a YAML string in double quotes and on one line, so that it cannot be read as markup.
std::string quoted(const std::string& text) {
  yaml_emitter_t emitter;
  yaml_emitter_initialize(&emitter);
  const Owned<yaml_emitter_t> owner(&emitter, yaml_emitter_delete);
  std::string result;
  const auto append = [](void* output, unsigned char* bytes, std::size_t size) {
    static_cast<std::string*>(output)->append(reinterpret_cast<const char*>(bytes), size);
    return 1;
  };
  yaml_emitter_set_output(&emitter, append, &result);
  yaml_emitter_set_unicode(&emitter, 1);
  yaml_emitter_set_width(&emitter, -1);
  yaml_document_t document;
  yaml_document_initialize(&document, nullptr, nullptr, nullptr, 1, 1);
  const int node =
      yaml_document_add_scalar(&document, nullptr, yaml_chars(text), static_cast<int>(text.size()),
                               YAML_DOUBLE_QUOTED_SCALAR_STYLE);
  if (yaml_emitter_dump(&emitter, &document) == 0 || node == 0) {
    fail<UsageError>("{} is not UTF-8", quote(text));
  }
  return result.substr(0, result.rfind('"') + 1);
}

std::string_view text_of(const yaml_node_t& node) {
  if (node.type != YAML_SCALAR_NODE) return "";
  const auto& scalar = node.data.scalar;
  const std::string_view text(reinterpret_cast<const char*>(scalar.value), scalar.length);
  const bool is_null = text == "~" || lowercase(text) == "null";
  return scalar.style == YAML_PLAIN_SCALAR_STYLE && is_null ? "" : text;
}

std::vector<std::string> texts_in(yaml_document_t& document, const yaml_node_t& node) {
  std::vector<std::string> texts{std::string(text_of(node))};
  if (node.type == YAML_SEQUENCE_NODE) {
    const auto& items = node.data.sequence.items;
    for (const yaml_node_item_t item : std::span(items.start, items.top)) {
      texts.emplace_back(text_of(*yaml_document_get_node(&document, item)));
    }
  }
  std::erase(texts, "");
  return texts;
}

/// Where each line starts, and then where the last one ends. YAML has five line breaks.
std::vector<std::size_t> line_starts(std::string_view yaml) {
  static const Pattern line(R"(^(.*?(?:\r\n|[\r\n]|\xC2\x85|\xE2\x80[\xA8\xA9])))");
  std::vector<std::size_t> starts{0};
  while (const auto found = line.groups_in(yaml.substr(starts.back()))) {
    starts.push_back(starts.back() + found->front().size());
  }
  return starts;
}

}  // namespace

FrontMatter::FrontMatter(std::string_view& readme) {
  static const Pattern block(R"(^(\s*---[ \t]*(\r?\n)((?:.*?\n)??)---[ \t]*(?:\r?\n|$)))");
  const auto groups = block.groups_in(readme);
  if (!groups) return;
  if ((*groups)[1].size() == 2) newline_ = "\r\n";
  yaml_ = (*groups)[2];
  readme.remove_prefix(groups->front().size());
  parse();
}

void FrontMatter::parse() {
  yaml_parser_t parser;
  yaml_parser_initialize(&parser);
  const Owned<yaml_parser_t> parser_owner(&parser, yaml_parser_delete);
  yaml_parser_set_input_string(&parser, yaml_chars(yaml_), yaml_.size());
  yaml_document_t document;
  if (yaml_parser_load(&parser, &document) == 0) {
    fail<FormatError>("its front matter is not valid YAML: {} on line {}",
                      parser.problem != nullptr ? parser.problem : "a fault",
                      parser.problem_mark.line + 2);
  }
  const Owned<yaml_document_t> document_owner(&document, yaml_document_delete);
  entries_.clear();
  const yaml_node_t* root = yaml_document_get_root_node(&document);
  if (root == nullptr) return;
  if (root->type != YAML_MAPPING_NODE || root->data.mapping.style == YAML_FLOW_MAPPING_STYLE ||
      root->start_mark.column != 0) {
    fail<FormatError>("its front matter is not lines of 'key: value' without indentation");
  }

  // An entry reaches to the next one, less the comments and blank lines before that.
  const std::vector<std::size_t> lines = line_starts(yaml_);
  const std::span pairs(root->data.mapping.pairs.start, root->data.mapping.pairs.top);
  std::size_t end = lines.size() - 1;
  for (const yaml_node_pair_t& pair : std::views::reverse(pairs)) {
    const yaml_node_t& key = *yaml_document_get_node(&document, pair.key);
    const std::size_t first = key.start_mark.line;
    while (end > first + 1 && yaml_.find_first_of("#\r\n", lines[end - 1]) == lines[end - 1]) --end;
    entries_.try_emplace(std::string(text_of(key)),
                         Entry{lines.at(first), lines.at(end),
                               texts_in(document, *yaml_document_get_node(&document, pair.value))});
    end = first;
  }
}

std::vector<std::string> FrontMatter::list(const std::string& key) const {
  const auto found = entries_.find(key);
  return found == entries_.end() ? std::vector<std::string>() : found->second.values;
}

std::string FrontMatter::value(const std::string& key) const {
  const std::vector<std::string> values = list(key);
  return values.empty() ? "" : values.front();
}

void FrontMatter::set(const std::string& key, const std::string& text) {
  if (list(key) != std::vector{text}) replace(key, " " + quoted(text));
}

void FrontMatter::set_list(const std::string& key, const std::vector<std::string>& texts) {
  if (list(key) == texts) return;
  std::string lines;
  for (const std::string& text : texts) lines += fmt::format("{}- {}", newline_, quoted(text));
  replace(key, lines);
}

void FrontMatter::erase(const std::string& key) {
  const auto found = entries_.find(key);
  if (found == entries_.end()) return;
  yaml_.erase(found->second.start, found->second.end - found->second.start);
  parse();
}

void FrontMatter::replace(const std::string& key, const std::string& lines) {
  const Entry& entry = entries_.try_emplace(key, Entry{yaml_.size(), yaml_.size()}).first->second;
  yaml_.replace(entry.start, entry.end - entry.start, fmt::format("{}:{}{}", key, lines, newline_));
  parse();
}

std::string FrontMatter::text() const { return fmt::format("---{0}{1}---{0}", newline_, yaml_); }

}  // namespace weightcast
