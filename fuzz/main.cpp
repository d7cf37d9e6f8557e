// One libFuzzer program for every parser: fuzzer --parser=NAME [FOLDER]... run.py drives it.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <span>

#include "core/text/pattern.h"
#include "formats/graph/graph_file.h"
#include "formats/table.h"
#include "io/zip/zip.h"
#include "memory_files.h"
#include "targets.h"

namespace weightcast::fuzz {
namespace {

struct Parser {
  std::string_view name;
  void (*use)(std::string_view input);
  /// The kinds of first file to stay with, or mutations would drift into the easiest format.
  const char* kinds = "";
};

constexpr auto parsers = std::to_array<Parser>({
    {"pickle", use_file, "^pytorch$"},
    {"zip", use_file, "^zip$"},
    {"safetensors", use_file, "^safetensors$"},
    {"gguf", use_file, "^gguf$"},
    {"npy", use_file, "^npy$"},
    {"paddle", use_file, "^pd"},
    {"onnx", use_file, "^onnx"},
    {"openvino", use_file, "^openvino$"},
    {"folder", use_folder},
    {"tokenizer", use_tokenizer},
    {"address", use_address},
});

const Parser* chosen = nullptr;

std::string_view kind_of(std::string_view input) {
  const MemoryFiles files(input);
  if (files.all().empty()) return "";
  const std::string head = head_of(*files.open(files.first()));
  if (io::first_zip_member(head)) return "zip";
  if (const Format* format = format_by_content(head)) return format->name;
  const graphs::GraphFormat* graph = graphs::graph_format_by_content(head);
  return graph == nullptr ? "" : graph->name;
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  for (const std::string_view argument : std::span(*arguments, static_cast<std::size_t>(*count))) {
    for (const Parser& parser : parsers) {
      if (argument == fmt::format("--parser={}", parser.name)) chosen = &parser;
    }
  }
  if (chosen != nullptr) return 0;
  for (const Parser& parser : parsers) fmt::print("--parser={}\n", parser.name);
  std::exit(2);
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const Pattern kinds(chosen->kinds);
  constexpr int leave_out_of_corpus = -1;
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  if (chosen->use == use_file && !kinds.found_in(kind_of(input))) return leave_out_of_corpus;
  chosen->use(input);
  return 0;
}

}  // namespace weightcast::fuzz
