#pragma once

// Parses the persistent ids by which a PyTorch pickle refers to its storages.

#include <cstdint>
#include <optional>
#include <string>

#include "formats/pickle/node.h"
#include "weightcast/dtype.h"

namespace weightcast::pytorch {

/// What a persistent id says about a storage.
struct StorageId {
  std::string key;
  DType dtype = DType::U8;
  std::uint64_t bytes = 0;
  /// Below 8 for the quantized types that pack several values in a byte.
  unsigned bits = 8;
  /// The earliest streams could refer to a storage from this element on.
  std::uint64_t offset = 0;
};

/// Nothing for the ids that stand for classes. An unknown kind of storage throws
/// `UnsupportedError`.
std::optional<StorageId> storage_id(const pickle::Pickle& pickle, const pickle::Item& id);

}  // namespace weightcast::pytorch
