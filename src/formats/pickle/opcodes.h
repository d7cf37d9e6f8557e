#pragma once

// The opcodes of pickle protocols 0 to 5.

#include <cstdint>

namespace weightcast::pickle {

/// Named as in Python's pickletools.
enum class Op : std::uint8_t {
  // clang-format off
  // Protocols 0 and 1
  MARK = '(', STOP = '.', POP = '0', POP_MARK = '1', DUP = '2', NONE = 'N',
  INT = 'I', BININT = 'J', BININT1 = 'K', BININT2 = 'M', LONG = 'L', FLOAT = 'F', BINFLOAT = 'G',
  STRING = 'S', BINSTRING = 'T', SHORT_BINSTRING = 'U', UNICODE = 'V', BINUNICODE = 'X',
  TUPLE = 't', EMPTY_TUPLE = ')', LIST = 'l', EMPTY_LIST = ']', DICT = 'd', EMPTY_DICT = '}',
  APPEND = 'a', APPENDS = 'e', SETITEM = 's', SETITEMS = 'u',
  GLOBAL = 'c', REDUCE = 'R', BUILD = 'b', INST = 'i', OBJ = 'o', PERSID = 'P', BINPERSID = 'Q',
  GET = 'g', BINGET = 'h', LONG_BINGET = 'j', PUT = 'p', BINPUT = 'q', LONG_BINPUT = 'r',
  // Protocol 2
  PROTO = 0x80, NEWOBJ, EXT1, EXT2, EXT4, TUPLE1, TUPLE2, TUPLE3, NEWTRUE, NEWFALSE, LONG1, LONG4,
  // Protocol 4
  SHORT_BINUNICODE, BINUNICODE8, BINBYTES8, EMPTY_SET, ADDITEMS, FROZENSET, NEWOBJ_EX,
  STACK_GLOBAL, MEMOIZE, FRAME,
  // Protocol 5
  BYTEARRAY8, NEXT_BUFFER, READONLY_BUFFER,
  // Protocol 3
  BINBYTES = 'B', SHORT_BINBYTES = 'C',
  // clang-format on
};

}  // namespace weightcast::pickle
