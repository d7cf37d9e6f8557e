#include "formats/pytorch/storage.h"

#include <algorithm>

#include "core/fail.h"
#include "core/sizes.h"
#include "core/text/pattern.h"
#include "core/text/text.h"
#include "formats/pickle/literals.h"
#include "formats/pytorch/dtypes.h"

namespace weightcast::pytorch {
namespace {

using namespace pickle;

struct OtherStorage {
  std::string_view name;
  DType dtype;
  unsigned bits = 8;
};

constexpr auto other_storages = std::to_array<OtherStorage>({
    {"UntypedStorage", DType::U8},
    {"QInt8Storage", DType::I8},
    {"QUInt8Storage", DType::U8},
    {"QInt32Storage", DType::I32},
    {"QUInt4x2Storage", DType::U8, 4},
    {"QUInt2x4Storage", DType::U8, 2},
});

StorageId describe(std::string_view class_name, std::string_view key, std::uint64_t count) {
  const std::string_view name = class_name.substr(class_name.rfind('.') + 1);
  StorageId id{std::string(key)};
  const auto* typed = std::ranges::find(torch_types, name, &TorchType::storage);
  const auto* other = std::ranges::find(other_storages, name, &OtherStorage::name);
  if (!class_name.starts_with("torch.") || name.empty() ||
      (typed == torch_types.end() && other == other_storages.end())) {
    fail<UnsupportedError>("its storage is of the unknown class {}", quote(class_name));
  }
  id.dtype = typed != torch_types.end() ? typed->dtype : other->dtype;
  if (other != other_storages.end()) id.bits = other->bits;
  id.bytes = checked_multiply(count, info(id.dtype).block_bytes);
  return id;
}

/// Protocol 0 can only hold an id as text, so it holds the tuple's repr.
std::optional<StorageId> from_repr(const std::string& repr) {
  static const Pattern storage(
      R"(^\(u?'storage', <class '([\w.]+)'>, u?'([^']*)', u?'[^']*', (\d+)L?(?:, None)?\)$)");
  const auto groups = storage.groups_in(repr);
  if (!groups) fail<UnsupportedError>("its storage has the unknown id {}", quote(repr));
  return describe((*groups)[0], (*groups)[1],
                  size_of(decimal_integer((*groups)[2]).value_or(-1), "its storage's size"));
}

}  // namespace

std::optional<StorageId> storage_id(const Pickle& pickle, const Item& id) {
  if (is_text(id)) return from_repr(pickle.text(id));
  if (pickle.text(items_of(id, 1, "a persistent id")[0]) != "storage") return std::nullopt;
  // "storage", its class, its key, its device, its size, and in streams None or a window on it.
  const std::vector<Item>& fields = items_of(id, 5, "a storage's id");
  StorageId storage = describe(global_name(fields[1]), pickle.text(fields[2]),
                               size_of(fields[4], "its storage's size"));
  if (fields.size() > 5 && fields[5] != Item()) {
    storage.offset =
        size_of(items_of(fields[5], 3, "a storage's window")[1], "its storage's offset");
  }
  return storage;
}

}  // namespace weightcast::pytorch
