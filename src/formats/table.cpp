#include "formats/table.h"

#include <algorithm>

#include "core/fail.h"
#include "core/text/text.h"
#include "formats/gguf/gguf.h"
#include "formats/impostors.h"
#include "formats/numpy/numpy.h"
#include "formats/onnx/onnx.h"
#include "formats/paddle/paddle.h"
#include "formats/pytorch/pytorch.h"
#include "formats/safetensors/safetensors.h"

namespace weightcast {

std::span<const Format> formats() {
  static const std::vector<Format> table{
      {"safetensors",
       {".safetensors", ".sft"},
       safetensors::recognises,
       safetensors::read,
       &safetensors::writer},
      {"pytorch",
       {".bin", ".pt", ".pth", ".ckpt"},
       pytorch::recognises,
       pytorch::read,
       &pytorch::writer},
      {"gguf", {".gguf"}, gguf::recognises, gguf::read, &gguf::writer},
      {"pdparams",
       {".pdparams"},
       paddle::recognises_pdparams,
       paddle::read_pdparams,
       &paddle::pdparams_writer,
       true},
      {"pdiparams",
       {".pdiparams"},
       paddle::recognises_pdiparams,
       paddle::read_pdiparams,
       nullptr,
       true},
      {"npz", {".npz"}, numpy::recognises_npz, numpy::read_npz, &numpy::npz_writer},
      {"npy", {".npy"}, numpy::recognises_npy, numpy::read_npy, &numpy::npy_writer},
      {"onnx_tensor", {}, onnx::recognises_tensor, onnx::read_tensor},
  };
  return table;
}

bool is_paddles(std::string_view format) {
  const auto found = std::ranges::find(formats(), format, &Format::name);
  return found != formats().end() && found->has_paddle_layout;
}

std::string head_of(const ByteSource& bytes) {
  return bytes.read_string(0, std::min<std::uint64_t>(bytes.size(), 512));
}

const Format* format_by_content(std::string_view head) {
  for (const Format& format : formats()) {
    if (format.recognises(head)) return &format;
  }
  return nullptr;
}

void fail_unrecognised(std::string_view head) {
  reject_impostor(head);
  std::vector<std::string_view> names;
  for (const Format& format : formats()) names.push_back(format.name);
  for (const auto& format : graphs::graph_formats()) names.push_back(format.name);
  fail<FormatError>("not a model in a format that weightcast reads ({}); it starts with {}",
                    fmt::join(names, ", "), quote(head.substr(0, 16)));
}

const Format* format_by_extension(std::string_view extension) {
  for (const Format& format : formats()) {
    if (std::ranges::count(format.extensions, lowercase(extension)) > 0) return &format;
  }
  return nullptr;
}

}  // namespace weightcast
