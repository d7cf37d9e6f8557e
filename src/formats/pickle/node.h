#pragma once

// A pickle as inert data. Nothing is imported and nothing is called: a global is only a name, and
// a call is only a record of what would have been called with what.

#include <cstdint>
#include <deque>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "core/byte_source.h"

namespace weightcast::pickle {

struct Node;

/// None, a number, or a reference to a node. References may be shared and may form cycles.
using Item = std::variant<std::monostate, bool, std::int64_t, double, Node*>;

enum class Type : std::uint8_t {
  text,
  bytes,  ///< Also Python 2's str, which is used for names and for data alike.
  big_integer,
  tuple,
  list,  ///< Also sets.
  dict,
  global,
  call,  ///< `head` applied to `arguments`; then filled like a list or a dict, or given state.
  persistent,  ///< `head` is an id that the container resolves.
};

struct Node {
  Type type;
  /// The contents of text or bytes, unless `length` is set; for a global, "module.name".
  std::string text{};
  /// Where long text or bytes lie in the file. They are not loaded, as they may be whole tensors.
  std::uint64_t offset = 0;
  std::uint64_t length = 0;
  std::vector<Item> items{};
  std::vector<std::pair<Item, Item>> entries{};
  Item head{};
  Item arguments{};
  Item state{};
  /// The longest chain of objects below this node, as far as it was known when each was put in.
  std::uint32_t height = 0;
};

/// The node, or null if the item is something else.
const Node* as(const Item& item, Type type);

/// The name of a global; empty for anything else.
std::string_view global_name(const Item& item);

/// The arguments of a call to this global, which must be at least so many; null for anything else.
const std::vector<Item>* call_to(const Item& item, std::string_view global, std::size_t at_least);

/// One parsed pickle. It owns the nodes that its items point to.
struct Pickle {
  SharedBytes source;
  Item root;
  std::uint64_t end = 0;              ///< The offset after its last byte.
  std::uint64_t structure_bytes = 0;  ///< Its length, less the long strings.
  std::set<std::string> globals;
  std::shared_ptr<std::deque<Node>> nodes = std::make_shared<std::deque<Node>>();

  /// The contents of text or bytes; throws `FormatError` for anything else.
  std::string text(const Item& item) const;
};

bool is_text(const Item& item);

/// These throw `FormatError`, naming `what`, if the item is of another kind.
std::uint64_t size_of(const Item& item, std::string_view what);
std::vector<std::uint64_t> sizes_of(const Item& item, std::string_view what);
const std::vector<Item>& items_of(Item item, std::size_t at_least, std::string_view what);

/// Parses the pickle that starts at `offset`, in any protocol from 0 to 5.
Pickle parse(SharedBytes source, std::uint64_t offset = 0);

}  // namespace weightcast::pickle
