#include "io/file_kinds.h"

#include <algorithm>
#include <vector>

#include "core/text/pattern.h"
#include "core/text/text.h"

namespace weightcast::io {
namespace {

struct FileKind {
  FileKind(std::string_view name_expression, std::string_view head_expression)
      : name("^(" + std::string(name_expression) + ")$"), head(head_expression) {}

  Pattern name;
  Pattern head;
};

const std::vector<FileKind>& file_kinds() {
  constexpr std::string_view json_object = R"(^(\xEF\xBB\xBF)?\s*\{)";
  constexpr std::string_view text = R"(^[^\x00]*$)";
  static const std::vector<FileKind> kinds{
      {R"(.+\.(safetensors|sft))", R"(^.{4}\x00{4}\s*\{)"},
      {R"(.+\.gguf)", "^GGUF"},
      {R"(.+\.(bin|pt|pth|ckpt))", R"(^PK\x03\x04.{26}[^\x00]*data\.pkl|^\x80.{1,10}\x8A\x0A\x6C)"},
      {R"(.+\.npz)", R"(^PK\x03\x04.*\x93NUMPY)"},
      {R"(.+\.pdparams)", R"(^\x80[\x02-\x05])"},
      // A graph's data has no header.
      {R"(.+\.onnx[._]data\w*|openvino_\w+\.bin)", ""},
      {R"(.+\.index(\.[\w-]+)?\.json)", R"re("weight_map"\s*:)re"},
      {R"(config\.json)",
       R"re("(model_type|architectures|_class_name|(_diffusers|transformers)_version)"\s*:)re"},
      {R"((model_index|vocab|added_tokens|special_tokens_map|chat_template|tokenizer)\.json)",
       json_object},
      {R"((tokenizer|generation|scheduler|adapter|(video_)?(pre)?processor)_config\.json)",
       json_object},
      {R"((vocab|merges)\.txt|chat_template\.jinja|.+\.tiktoken)", text},
      // SentencePiece's list of pieces, or tiktoken's lines.
      {R"((tokenizer|spiece|spm|sentencepiece(\.bpe)?)\.model)", R"(^\x0A.\x0A|^[\w+/=]+ 0\r?\n)"},
      {R"(README\.md)", R"(^---\r?\n(.*\n)?(license|tags|base_model|library_name|pipeline_tag):)"},
      {R"(LICENSE(\.md|\.txt)?)", "(?i)licen[cs]e"}};
  return kinds;
}

}  // namespace

bool is_part_of_a_model(const Files& files, const std::filesystem::path& path) {
  constexpr std::uint64_t head_bytes = 64 << 10;
  const std::string name = path_text(path.filename());
  return files.is_file(path) && std::ranges::any_of(file_kinds(), [&](const FileKind& kind) {
           if (!kind.name.found_in(name)) return false;
           const SharedBytes bytes = files.open_lazily(path);
           return kind.head.found_in(bytes->read_string(0, std::min(bytes->size(), head_bytes)));
         });
}

}  // namespace weightcast::io
