#include "formats/pickle/survey.h"

#include "core/byte_reader.h"
#include "core/limits.h"
#include "formats/pickle/opcodes.h"

namespace weightcast::pickle {
namespace {

/// What follows an opcode.
struct Operand {
  std::uint8_t fixed_bytes = 0;
  /// The width of a length, which that many bytes follow.
  std::uint8_t length_bytes = 0;
  std::uint8_t lines = 0;
};

Operand operand_of(Op op) {
  using enum Op;
  // clang-format off
  switch (op) {
    case PROTO: case BININT1: case EXT1: case BINPUT: case BINGET:  return {.fixed_bytes = 1};
    case BININT2: case EXT2:                                        return {.fixed_bytes = 2};
    case BININT: case EXT4: case LONG_BINPUT: case LONG_BINGET:     return {.fixed_bytes = 4};
    case FRAME: case BINFLOAT:                                      return {.fixed_bytes = 8};
    case LONG1: case SHORT_BINUNICODE: case SHORT_BINBYTES:
    case SHORT_BINSTRING:                                           return {.length_bytes = 1};
    case LONG4: case BINUNICODE: case BINBYTES: case BINSTRING:     return {.length_bytes = 4};
    case BINUNICODE8: case BINBYTES8: case BYTEARRAY8:              return {.length_bytes = 8};
    case INT: case LONG: case FLOAT: case UNICODE: case STRING:
    case PERSID: case PUT: case GET:                                return {.lines = 1};
    case GLOBAL: case INST:                                         return {.lines = 2};
    default:                                                        return {};
  }
  // clang-format on
}

void pass_over(Operand operand, ByteReader& in) {
  in.take(operand.fixed_bytes);
  for (int i = 0; i < operand.lines; ++i) in.line();
  std::uint64_t length = 0;
  for (int i = 0; i < operand.length_bytes; ++i) {
    length |= std::uint64_t{in.number<std::uint8_t>()} << (8 * i);
  }
  length > longest_inline_string ? in.skip(length) : static_cast<void>(in.take(length));
}

}  // namespace

void survey(const ByteSource& source, std::uint64_t offset) {
  ByteReader in(source, offset);
  std::uint64_t steps = 0;
  // Each of PyTorch's tensors has a persistent id, and each of NumPy's is given its state.
  std::uint64_t ids = 0;
  std::uint64_t states = 0;
  for (auto op = in.number<Op>(); op != Op::STOP; op = in.number<Op>()) {
    limits::check(++steps, limits::items, "pickle step");
    if (op == Op::BINPERSID || op == Op::PERSID) limits::check(++ids, limits::tensors, "tensor");
    // The arrays share a few types, which have states too.
    if (op == Op::BUILD) limits::check(++states, limits::tensors + 1000, "pickled object");
    pass_over(operand_of(op), in);
  }
}

}  // namespace weightcast::pickle
