#include "families/side_files.h"

#include <algorithm>

#include "core/fail.h"
#include "core/stored_tensor.h"
#include "core/text/pattern.h"
#include "core/text/text.h"
#include "core/text/unicode.h"

namespace weightcast {
namespace fs = std::filesystem;

std::optional<std::string> SideFiles::text(const fs::path& path) const {
  const auto found = std::ranges::find(files, path, &SideFile::path);
  if (found == files.end()) return std::nullopt;
  return located(path_label(path), [&] {
    // SentencePiece's model is binary.
    return path.extension() == ".model" ? text_in(found->bytes) : as_utf8(text_in(found->bytes));
  });
}

Json SideFiles::json(const fs::path& path) const {
  const std::optional<std::string> content = text(path);
  return content ? located(path_label(path), [&] { return parse_python_json(*content); }) : Json();
}

SideFiles SideFiles::in(const fs::path& folder) const {
  SideFiles inner;
  for (const SideFile& file : files) {
    if (file.path.has_parent_path() && *file.path.begin() == folder) {
      inner.files.push_back({file.path.lexically_relative(folder), file.bytes});
    }
  }
  return inner;
}

bool is_tokenizer_file(const fs::path& path) {
  static const Pattern name(
      R"(^(tokenizer|tekken|special_tokens|added_tokens|spiece|sentencepiece|vocab|merges|chat_template)[^/]*$)");
  return name.found_in(path_text(path));
}

SideFile json_file(const fs::path& path, const Json& json) {
  return {path, byte_tensor(dump_json(json, 2) + "\n")};
}

std::string text_in(const Tensor& bytes) {
  constexpr std::uint64_t largest = std::uint64_t{1} << 28;
  if (bytes.bytes() > largest) fail<FormatError>("impossible size: {}", size_text(bytes.bytes()));
  const std::vector<std::byte> content = bytes.read_all();
  return {reinterpret_cast<const char*>(content.data()), content.size()};
}

}  // namespace weightcast
