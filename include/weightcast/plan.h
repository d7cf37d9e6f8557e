#pragma once

// A conversion as plain data: the files to write, and what goes where in them.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "weightcast/lora.h"
#include "weightcast/notes.h"
#include "weightcast/tensor.h"

namespace weightcast {

/// Bytes that are not weights: a header, an index, a copied file.
struct Piece {
  std::uint64_t offset = 0;
  Tensor bytes;
};

/// Whatever neither a piece nor a tensor covers is zero.
struct PlannedFile {
  std::filesystem::path path;
  std::uint64_t bytes = 0;
  std::vector<Piece> pieces;
};

/// Where a tensor's bytes go.
struct Placement {
  std::uint64_t offset = 0;
  /// Set where the format lets a tied tensor point at its twin's bytes, so that none are written.
  bool shared = false;
  /// Where to put the CRC-32 of the bytes once it is known, and the CRC that it continues.
  std::vector<std::uint64_t> crc_offsets{};
  std::uint32_t crc_start = 0;
};

struct PlannedTensor {
  std::string name;
  Tensor tensor;  ///< Lazy, in its output type.
  std::string source_type;
  std::uint64_t source_bytes = 0;
  bool recoded = false;  ///< Whether it is cast, quantized or clamped.
  /// Why the type is not simply the one asked for; empty if it is.
  std::string reason{};
  std::size_t file = 0;  ///< An index into `Plan::files`.
  Placement place{};
  /// If the tensor is a stored part of an encoded weight, such as its codes or scales, that weight.
  std::optional<Tensor> weight{};
};

/// A tensor that LoRAs change: as it was, as it is meant to be, and as it will be written.
struct PatchedTensor {
  std::string name;
  Tensor original;
  Tensor exact;
  Tensor stored;
};

/// Every byte that a conversion will write, and where.
struct Plan {
  std::filesystem::path input;
  std::string format;
  std::filesystem::path output;
  /// Whether `output` is a folder that holds the files, and not the file itself.
  bool folder = false;
  bool force = false;
  std::vector<PlannedFile> files;
  std::vector<PlannedTensor> tensors;
  /// Files of an earlier output of this name that would be mistaken for part of the new one.
  std::vector<std::filesystem::path> superseded;
  /// What the reader chose, what the format's conventions changed, and what some programs will not
  /// load.
  Notes notes;
  /// For a GGUF of a known family, the targets whose rules it meets.
  std::vector<std::string> loads_in;
  std::vector<MergeReport> merges;
  std::vector<PatchedTensor> patched;

  std::uint64_t input_bytes() const;
  std::uint64_t output_bytes() const;
};

}  // namespace weightcast
