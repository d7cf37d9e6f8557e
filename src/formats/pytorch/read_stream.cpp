// Reads the stream that torch.save wrote before PyTorch 1.6.
//
// Five pickles: a magic number, a version, facts about the machine, the object, and the keys of its
// storages. Then for each key an i64 count and that many elements, always little-endian.

#include <map>

#include "core/byte_reader.h"
#include "core/fail.h"
#include "core/text/text.h"
#include "formats/pickle/checkpoint.h"
#include "formats/pytorch/objects.h"
#include "formats/pytorch/pytorch.h"

namespace weightcast::pytorch {
namespace {

using namespace pickle;

std::map<std::string, SharedBytes> find_storages(const Input& input, const Pickle& object,
                                                 const Pickle& keys) {
  // Only the object's ids tell how wide a storage's elements are, and so where the next one starts.
  std::map<std::string, StorageId> ids;
  for (const Node& node : *object.nodes) {
    if (node.type != Type::persistent) continue;
    if (const std::optional<StorageId> id = storage_id(object, node.head)) {
      ids.emplace(id->key, *id);
    }
  }

  std::map<std::string, SharedBytes> storages;
  std::uint64_t position = keys.end;
  for (const Item& item : items_of(keys.root, 0, "the list of storages")) {
    const auto id = ids.find(keys.text(item));
    if (id == ids.end()) {
      fail<FormatError>("nothing says what storage {} holds", quote(keys.text(item)));
    }
    const StorageId& storage = id->second;
    const auto count = load<std::uint64_t>(input.bytes->read_string(position, 8).data());
    if (count != storage.bytes / info(storage.dtype).block_bytes) {
      fail<FormatError>(
          "impossible size: storage {} has {} elements in one place and {} bytes in another",
          quote(storage.key), count, storage.bytes);
    }
    storages.emplace(storage.key, slice(input.bytes, position + 8, storage.bytes));
    position += 8 + storage.bytes;
  }
  if (position < input.bytes->size()) {
    input.context.warn(fmt::format("ignored {} after the last storage",
                                   counted(input.bytes->size() - position, "byte")));
  }
  return storages;
}

}  // namespace

Model read_stream(const Input& input) {
  std::uint64_t start = 0;
  std::set<std::string> globals;
  for (int i = 0; i < 3; ++i) {
    Pickle preamble = parse(input.bytes, start);
    start = preamble.end;
    globals.merge(preamble.globals);
  }
  Pickle object = parse(input.bytes, start);
  Pickle keys = parse(input.bytes, object.end);
  // torch.load would import the globals of all five pickles, so all of them are reported.
  object.globals.merge(globals);
  object.globals.merge(keys.globals);

  const std::map<std::string, SharedBytes> storages = find_storages(input, object, keys);
  const auto load = [&](const StorageId& storage) {
    const auto found = storages.find(storage.key);
    if (found == storages.end()) {
      fail<FormatError>("its storage {} is not in the file", quote(storage.key));
    }
    return found->second;
  };
  const bool raw = input.options.raw;
  return assemble(object, flatten_objects(object, {object, load, std::endian::little, raw}, raw),
                  input.options);
}

}  // namespace weightcast::pytorch
