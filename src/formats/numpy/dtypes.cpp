#include "formats/numpy/dtypes.h"

#include <array>
#include <utility>

#include "core/fail.h"
#include "core/text/text.h"

namespace weightcast::numpy {
namespace {

using enum DType;

constexpr auto codes = std::to_array<std::pair<std::string_view, DType>>({
    {"b1", BOOL},
    {"u1", U8},
    {"i1", I8},
    {"u2", U16},
    {"i2", I16},
    {"u4", U32},
    {"i4", I32},
    {"u8", U64},
    {"i8", I64},
    {"f2", F16},
    {"f4", F32},
    {"f8", F64},
    {"c8", C64},
    {"c16", C128},
});

constexpr auto other_kinds = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"O", "Python objects"},
    {"S", "strings"},
    {"U", "strings"},
    {"M", "dates"},
    {"m", "durations"},
    {"[", "structured records"},
    {"V", "raw bytes, as ml_dtypes leaves BF16 and FP8; save them as F32 or as safetensors"},
});

}  // namespace

ElementType element_type(std::string_view code) {
  const std::string_view bare = code.substr(code.find_first_of("<>|=") == 0 ? 1 : 0);
  for (const auto& [known, dtype] : codes) {
    if (known == bare) {
      return {dtype, code.starts_with('>') ? std::endian::big : std::endian::little};
    }
  }
  for (const auto& [letter, kind] : other_kinds) {
    if (bare.starts_with(letter)) {
      fail<UnsupportedError>("NumPy type {} holds {}", quote(code), kind);
    }
  }
  fail<UnsupportedError>("NumPy type {} has no counterpart here", quote(code));
}

std::optional<std::string> code_of(DType dtype) {
  for (const auto& [code, known] : codes) {
    if (known == dtype) return fmt::format("{}{}", info(dtype).block_bytes == 1 ? '|' : '<', code);
  }
  return std::nullopt;
}

}  // namespace weightcast::numpy
