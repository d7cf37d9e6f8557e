#include "formats/pickle/emitter.h"

#include <algorithm>
#include <concepts>
#include <limits>
#include <utility>

#include "core/byte_order.h"
#include "core/fail.h"
#include "core/text/text.h"
#include "formats/pickle/checkpoint.h"
#include "formats/text_metadata.h"

namespace weightcast::pickle {

Emitter::Emitter(int protocol) {
  op(Op::PROTO);
  append(out_, static_cast<std::uint8_t>(protocol));
  empty_ordered_dict().op(Op::MARK);
}

Emitter& Emitter::op(Op opcode) {
  append(out_, opcode);
  return *this;
}

Emitter& Emitter::integer(std::int64_t number) {
  if (std::in_range<std::int32_t>(number)) {
    op(Op::BININT);
    append(out_, static_cast<std::int32_t>(number));
  } else {
    op(Op::LONG1);
    append<std::uint8_t>(out_, sizeof number);
    append(out_, number);
  }
  return *this;
}

Emitter& Emitter::text(std::string_view utf8) {
  if (!is_utf8(utf8)) {
    fail<UnsupportedError>("{} is not UTF-8, so Python could not load it", quote(utf8));
  }
  op(Op::BINUNICODE);
  append(out_, static_cast<std::uint32_t>(utf8.size()));
  out_ += utf8;
  return *this;
}

Emitter& Emitter::sizes(std::span<const std::uint64_t> numbers) {
  op(Op::MARK);
  for (const std::uint64_t number : numbers) integer(static_cast<std::int64_t>(number));
  return op(Op::TUPLE);
}

Emitter& Emitter::global(std::string_view module, std::string_view name) {
  op(Op::GLOBAL);
  out_ += fmt::format("{}\n{}\n", module, name);
  return *this;
}

Emitter& Emitter::empty_ordered_dict() {
  return global("collections", "OrderedDict").op(Op::EMPTY_TUPLE).op(Op::REDUCE);
}

Emitter& Emitter::bytes_of_length(std::uint64_t length) {
  op(Op::BINBYTES8);
  append(out_, length);
  return *this;
}

template <typename Number>
void Emitter::value(Number number) {
  if constexpr (std::same_as<Number, bool>) {
    op(number ? Op::NEWTRUE : Op::NEWFALSE);
  } else if constexpr (std::floating_point<Number>) {
    const double wide = number;
    op(Op::BINFLOAT);
    append(out_, load<std::uint64_t>(&wide, std::endian::big));
  } else if (std::in_range<std::int64_t>(number)) {
    integer(static_cast<std::int64_t>(number));
  } else {
    text(std::to_string(number));
  }
}

template <typename T>
void Emitter::value(const std::vector<T>& list) {
  op(Op::EMPTY_LIST).op(Op::MARK);
  for (const T& item : list) value(item);
  op(Op::APPENDS);
}

void Emitter::finish(const Metadata& metadata, Notes& notes) {
  op(Op::SETITEMS);
  if (!metadata.empty()) {
    std::vector<std::string> dropped;
    op(Op::EMPTY_DICT).text(metadata_attribute).op(Op::EMPTY_DICT).op(Op::MARK);
    for (const auto& [key, held] : metadata) {
      if (!is_all_utf8(key, held)) {
        dropped.push_back(key);
        continue;
      }
      text(key);
      std::visit([&](const auto& content) { value(content); }, held);
    }
    op(Op::SETITEMS).op(Op::SETITEM).op(Op::BUILD);
    if (!dropped.empty()) {
      notes.add("dropped metadata that is not UTF-8: " + quote_some(dropped));
    }
  }
  op(Op::STOP);
}

std::string Emitter::take() { return std::exchange(out_, {}); }

}  // namespace weightcast::pickle
