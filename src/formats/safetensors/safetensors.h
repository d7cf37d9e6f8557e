#pragma once

// Reading and writing safetensors.
//
// A u64 length, that many bytes of JSON, then the tensors' bytes with no gap between them:
//
//   {"__metadata__": {"key": "text"},
//    "name": {"dtype": "F16", "shape": [2, 3], "data_offsets": [0, 12]}}

#include <algorithm>
#include <array>

#include "formats/format.h"

namespace weightcast::safetensors {

inline constexpr std::string_view metadata_key = "__metadata__";

/// The format's types, in the order in which the reference library writes them: widest first, which
/// keeps every tensor aligned.
inline constexpr std::array types{
    DType::U64,     DType::I64,         DType::F64,         DType::C64,     DType::F32,
    DType::U32,     DType::I32,         DType::BF16,        DType::F16,     DType::U16,
    DType::I16,     DType::F8_E5M2FNUZ, DType::F8_E4M3FNUZ, DType::F8_E8M0, DType::F8_E4M3,
    DType::F8_E5M2, DType::I8,          DType::U8,          DType::F6_E3M2, DType::F6_E2M3,
    DType::F4,      DType::BOOL};

bool recognises(std::string_view head);
Model read(const Input& input);
extern const Writer writer;

}  // namespace weightcast::safetensors
