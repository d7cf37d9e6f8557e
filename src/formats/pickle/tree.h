#pragma once

// From a pickle's objects to named tensors and values. Containers are joined with dots, list
// positions are numbers, and an object of an unknown class counts as the dict of its attributes.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "formats/pickle/node.h"
#include "weightcast/metadata.h"
#include "weightcast/tensor.h"

namespace weightcast::pickle {

/// A child of a neural-network module.
struct Member {
  std::string name;
  Item item;
  bool in_state_dict = true;
};

/// What a framework's classes mean.
struct Vocabulary {
  /// May throw `UnsupportedError`, which leaves a tensor that refuses to be read.
  std::function<std::optional<Tensor>(const Item&)> tensor;
  /// The object that a mere wrapper holds.
  std::function<std::optional<Item>(const Node&)> wrapped{};
  /// The children of an object that is a module.
  std::function<std::optional<std::vector<Member>>(const Node&)> members{};
};

struct Path {
  std::string name;
  /// The lengths of the prefixes of `name`, dot included, that are containers and not modules. Only
  /// these can be wrappers around the weights.
  std::vector<std::size_t> levels;
};

struct Tree {
  struct TensorLeaf {
    Path path;
    Tensor tensor;
    bool in_state_dict;
  };
  struct ValueLeaf {
    Path path;
    Value value;
  };
  std::vector<TensorLeaf> tensors;
  std::vector<ValueLeaf> values;
};

Tree flatten(const Pickle& pickle, const Vocabulary& vocabulary);

/// The keys, as text, and values of a dict or of an object that acts as one.
std::vector<std::pair<std::string, Item>> entries_of(const Pickle& pickle, const Item& item);

/// The value under a key, or None.
Item entry(const Pickle& pickle, const Item& dict, std::string_view key);

/// A number, a string or a list of one kind of them.
std::optional<Value> plain_value(const Pickle& pickle, const Item& item);

}  // namespace weightcast::pickle
