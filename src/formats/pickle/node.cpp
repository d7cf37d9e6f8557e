#include "formats/pickle/node.h"

#include "core/fail.h"
#include "core/limits.h"
#include "core/sizes.h"

namespace weightcast::pickle {

const Node* as(const Item& item, Type type) {
  Node* const* node = std::get_if<Node*>(&item);
  return node != nullptr && (*node)->type == type ? *node : nullptr;
}

std::string_view global_name(const Item& item) {
  const Node* global = as(item, Type::global);
  return global == nullptr ? std::string_view() : global->text;
}

const std::vector<Item>* call_to(const Item& item, std::string_view global, std::size_t at_least) {
  const Node* call = as(item, Type::call);
  if (call == nullptr || global_name(call->head) != global) return nullptr;
  return &items_of(call->arguments, at_least, fmt::format("the arguments of {}", global));
}

bool is_text(const Item& item) {
  return as(item, Type::text) != nullptr || as(item, Type::bytes) != nullptr;
}

std::string Pickle::text(const Item& item) const {
  if (!is_text(item)) fail<FormatError>("the pickle has something else where a string belongs");
  const Node& node = *std::get<Node*>(item);
  limits::check(node.length, limits::field_bytes, "string byte");
  return node.length == 0 ? node.text : source->read_string(node.offset, node.length);
}

std::uint64_t size_of(const Item& item, std::string_view what) {
  const auto* number = std::get_if<std::int64_t>(&item);
  if (number == nullptr || *number < 0) {
    fail<FormatError>("impossible size: {} is not a whole number from 0 to 2^63", what);
  }
  return static_cast<std::uint64_t>(*number);
}

std::vector<std::uint64_t> sizes_of(const Item& item, std::string_view what) {
  const std::vector<Item>& items = items_of(item, 0, what);
  limits::check(items.size(), max_rank, "dimension");
  std::vector<std::uint64_t> sizes;
  for (const Item& size : items) sizes.push_back(size_of(size, what));
  return sizes;
}

const std::vector<Item>& items_of(Item item, std::size_t at_least, std::string_view what) {
  const Node* sequence = as(item, Type::tuple);
  if (sequence == nullptr) sequence = as(item, Type::list);
  if (sequence == nullptr || sequence->items.size() < at_least) {
    fail<FormatError>("{} should be a tuple of {} or more items", what, at_least);
  }
  return sequence->items;
}

}  // namespace weightcast::pickle
