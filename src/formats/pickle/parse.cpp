// Runs a pickle's opcodes to build the inert nodes of node.h.

#include <algorithm>
#include <array>
#include <optional>
#include <unordered_map>

#include "core/byte_reader.h"
#include "core/fail.h"
#include "core/limits.h"
#include "formats/pickle/literals.h"
#include "formats/pickle/node.h"
#include "formats/pickle/opcodes.h"
#include "formats/pickle/survey.h"

namespace weightcast::pickle {
namespace {

constexpr int highest_protocol = 5;
// Python's own pickler gives up before this.
constexpr std::uint32_t max_height = 2000;
// Python fills lists and dicts a thousand items at a time, so real stacks stay far below this.
constexpr std::size_t max_stack = 500'000;

/// Modules that Python, NumPy and PyTorch have renamed, to the name that readers look for.
constexpr auto module_aliases = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"__builtin__", "builtins"},
    {"copy_reg", "copyreg"},
    {"numpy._core.multiarray", "numpy.core.multiarray"},
    {"numpy._core.numeric", "numpy.core.numeric"},
    {"torch.tensor", "torch._tensor"},
});

/// The pickle stack machine, less its power to import and to call.
class Machine {
 public:
  Machine(Pickle& pickle, std::uint64_t offset) : pickle_(pickle), in_(*pickle.source, offset) {}

  void run() {
    const std::uint64_t start = in_.position();
    std::uint64_t steps = 0;
    for (auto op = in_.number<Op>(); op != Op::STOP; op = in_.number<Op>()) {
      if (++steps == limits::items_before_counting) survey(*pickle_.source, start);
      limits::check(stack_.size() + marks_.size(), max_stack, "open item");
      step(op);
    }
    pickle_.root = pop();
    pickle_.end = in_.position();
    pickle_.structure_bytes = in_.taken();
  }

 private:
  using u8 = std::uint8_t;
  using u16 = std::uint16_t;
  using u32 = std::uint32_t;
  using u64 = std::uint64_t;

  void step(Op op) {
    using enum Op;
    // clang-format off
    switch (op) {
      case PROTO:            return check_protocol(in_.number<u8>());
      case FRAME:            return in_.skip(8);
      case MARK:             return marks_.push_back(stack_.size());
      case POP:              return discard();
      case POP_MARK:         return static_cast<void>(pop_to_mark());
      case DUP:              return push(top());

      case NONE:             return push({});
      case NEWTRUE:          return push(true);
      case NEWFALSE:         return push(false);
      case BININT:           return push_integer(in_.number<std::int32_t>());
      case BININT1:          return push_integer(in_.number<u8>());
      case BININT2:          return push_integer(in_.number<u16>());
      case LONG1:            return push_integer(twos_complement_integer(in_.take(in_.number<u8>())));
      case LONG4:            return push_integer(twos_complement_integer(in_.take(in_.number<u32>())));
      case INT: case LONG:   return push_decimal(in_.line());
      case BINFLOAT:         return push(in_.number<double>(std::endian::big));
      case FLOAT:            return push(decimal_float(in_.line()));

      case SHORT_BINUNICODE: return push_string(Type::text, in_.number<u8>());
      case BINUNICODE:       return push_string(Type::text, in_.number<u32>());
      case BINUNICODE8:      return push_string(Type::text, in_.number<u64>());
      case UNICODE:          return push_node({Type::text, unescape_unicode(in_.line())});
      case SHORT_BINBYTES:
      case SHORT_BINSTRING:  return push_string(Type::bytes, in_.number<u8>());
      case BINBYTES:
      case BINSTRING:        return push_string(Type::bytes, in_.number<u32>());
      case BINBYTES8:
      case BYTEARRAY8:       return push_string(Type::bytes, in_.number<u64>());
      case STRING:           return push_node({Type::bytes, unquote(in_.line())});
      case READONLY_BUFFER:  return;
      case NEXT_BUFFER:      fail<UnsupportedError>("the pickle's data was saved apart from it");

      case EMPTY_TUPLE:      return push_sequence(Type::tuple, {});
      case TUPLE1:           return push_sequence(Type::tuple, pop_many(1));
      case TUPLE2:           return push_sequence(Type::tuple, pop_many(2));
      case TUPLE3:           return push_sequence(Type::tuple, pop_many(3));
      case TUPLE:            return push_sequence(Type::tuple, pop_to_mark());
      case EMPTY_LIST:
      case EMPTY_SET:        return push_sequence(Type::list, {});
      case LIST:
      case FROZENSET:        return push_sequence(Type::list, pop_to_mark());
      case APPEND:           return append(pop_many(1));
      case APPENDS:
      case ADDITEMS:         return append(pop_to_mark());
      case EMPTY_DICT:       return push_dict({});
      case DICT:             return push_dict(pop_to_mark());
      case SETITEM:          return set_items(pop_many(2));
      case SETITEMS:         return set_items(pop_to_mark());

      case GLOBAL:           return push(global_from_lines());
      case STACK_GLOBAL:     return push(global_from_stack());
      case EXT1:             return push(extension(in_.number<u8>()));
      case EXT2:             return push(extension(in_.number<u16>()));
      case EXT4:             return push(extension(in_.number<u32>()));
      case REDUCE:
      case NEWOBJ:           return push_call(pop_many(2));
      case NEWOBJ_EX:        return push_call(pop_many(3));
      case INST:             return push_instance(global_from_lines());
      case OBJ:              return push_instance(std::nullopt);
      case BUILD:            return build(pop());
      case BINPERSID:        return push_persistent(pop());
      case PERSID:           return push_persistent(make({Type::text, in_.line()}));

      case MEMOIZE:          return remember(memo_.size());
      case BINPUT:           return remember(in_.number<u8>());
      case LONG_BINPUT:      return remember(in_.number<u32>());
      case PUT:              return remember(decimal_index());
      case BINGET:           return recall(in_.number<u8>());
      case LONG_BINGET:      return recall(in_.number<u32>());
      case GET:              return recall(decimal_index());
      case STOP:             return;
    }
    // clang-format on
    damaged(fmt::format("unknown opcode 0x{:02x}", static_cast<int>(op)));
  }

  [[noreturn]] void damaged(std::string_view problem) const {
    fail<FormatError>("the pickle is damaged at byte {}: {}", in_.position(), problem);
  }

  static void check_protocol(int protocol) {
    if (protocol > highest_protocol) fail<UnsupportedError>("unknown pickle protocol {}", protocol);
  }

  /// How many items lie above the last mark.
  std::size_t reach() const { return stack_.size() - (marks_.empty() ? 0 : marks_.back()); }

  void push(Item item) { stack_.push_back(item); }

  Item top() const {
    if (reach() == 0) damaged("the stack is empty");
    return stack_.back();
  }

  Item pop() {
    const Item item = top();
    stack_.pop_back();
    return item;
  }

  std::vector<Item> pop_many(std::size_t count) {
    if (count > reach()) damaged("the stack is empty");
    std::vector<Item> items(stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  std::vector<Item> pop_to_mark() {
    if (marks_.empty()) damaged("a mark is missing");
    std::vector<Item> items = pop_many(reach());
    marks_.pop_back();
    return items;
  }

  void discard() { reach() > 0 ? static_cast<void>(pop()) : static_cast<void>(pop_to_mark()); }

  static void put_under(Node& parent, const Item& child) {
    Node* const* node = std::get_if<Node*>(&child);
    if (node == nullptr) return;
    parent.height = std::max(parent.height, (*node)->height + 1);
    limits::check(parent.height, max_height, "nested object");
  }

  Node* make(Node node) {
    for (const Item& item : node.items) put_under(node, item);
    for (const Item& item : {node.head, node.arguments}) put_under(node, item);
    return &pickle_.nodes->emplace_back(std::move(node));
  }

  void push_node(Node node) { push(make(std::move(node))); }

  void push_integer(std::optional<std::int64_t> number) {
    number ? push(*number) : push_node({Type::big_integer});
  }

  void push_decimal(std::string_view digits) {
    // Before protocol 2, these two spellings were the booleans.
    digits == "00" || digits == "01" ? push(digits == "01") : push_integer(decimal_integer(digits));
  }

  void push_string(Type type, std::uint64_t length) {
    if (length <= longest_inline_string) return push_node({type, std::string(in_.take(length))});
    push_node({.type = type, .offset = in_.position(), .length = length});
    in_.skip(length);
  }

  void push_sequence(Type type, std::vector<Item> items) {
    push_node({.type = type, .items = std::move(items)});
  }

  void push_dict(const std::vector<Item>& keys_and_values) {
    push_node({Type::dict});
    set_items(keys_and_values);
  }

  void push_call(const std::vector<Item>& parts) {
    push_node({.type = Type::call, .head = parts[0], .arguments = parts[1]});
  }

  /// The class is given, or else is the first item above the mark.
  void push_instance(std::optional<Item> given) {
    std::vector<Item> items = pop_to_mark();
    if (!given && items.empty()) damaged("an object has no class");
    const Item head = given ? *given : items.front();
    if (!given) items.erase(items.begin());
    push_call({head, make({.type = Type::tuple, .items = std::move(items)})});
  }

  void push_persistent(Item id) { push_node({.type = Type::persistent, .head = id}); }

  /// The top of the stack, which must be of the given type or an object that may act like it.
  Node& receiver(Type type) {
    const Item item = top();
    if (as(item, type) == nullptr && as(item, Type::call) == nullptr) {
      damaged("contents for something that is not a container");
    }
    return *std::get<Node*>(item);
  }

  void append(const std::vector<Item>& items) {
    Node& list = receiver(Type::list);
    for (const Item& item : items) put_under(list, item);
    list.items.insert(list.items.end(), items.begin(), items.end());
  }

  void set_items(const std::vector<Item>& keys_and_values) {
    if (keys_and_values.size() % 2 != 0) damaged("a key has no value");
    Node& dict = receiver(Type::dict);
    for (std::size_t i = 0; i < keys_and_values.size(); i += 2) {
      dict.entries.emplace_back(keys_and_values[i], keys_and_values[i + 1]);
      put_under(dict, keys_and_values[i + 1]);
    }
  }

  void build(Item state) {
    Node& object = receiver(Type::call);
    put_under(object, state);
    object.state = state;
  }

  Node* global(std::string_view module, std::string_view name) {
    for (const auto& [alias, canonical] : module_aliases) {
      if (module == alias) module = canonical;
    }
    const std::string& full_name =
        *pickle_.globals.insert(fmt::format("{}.{}", module, name)).first;
    return make({Type::global, full_name});
  }

  Node* global_from_lines() {
    const std::string module = in_.line();
    return global(module, in_.line());
  }

  Node* global_from_stack() {
    const std::vector<Item> parts = pop_many(2);
    for (const Item& part : parts) {
      if (!is_text(part) || std::get<Node*>(part)->length > 0) damaged("a global has no name");
    }
    return global(pickle_.text(parts[0]), pickle_.text(parts[1]));
  }

  Node* extension(std::uint32_t code) {
    return global("copyreg", fmt::format("extension_{}", code));
  }

  std::uint64_t decimal_index() {
    return static_cast<std::uint64_t>(decimal_integer(in_.line()).value_or(-1));
  }

  void remember(std::uint64_t index) { memo_[index] = top(); }

  void recall(std::uint64_t index) {
    const auto found = memo_.find(index);
    if (found == memo_.end()) damaged("a reference to nothing");
    push(found->second);
  }

  Pickle& pickle_;
  ByteReader in_;
  std::vector<Item> stack_;
  std::vector<std::size_t> marks_;
  std::unordered_map<std::uint64_t, Item> memo_;
};

}  // namespace

Pickle parse(SharedBytes source, std::uint64_t offset) {
  Pickle pickle;
  pickle.source = std::move(source);
  Machine(pickle, offset).run();
  return pickle;
}

}  // namespace weightcast::pickle
