#pragma once

// Writes the pickles of PyTorch's and Paddle's weight files.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/pickle/opcodes.h"
#include "weightcast/metadata.h"
#include "weightcast/notes.h"

namespace weightcast::pickle {

/// Writes a pickle with none but the opcodes that torch.load(weights_only=True) accepts, unless
/// asked for bytes. Each call pushes one object, or applies one opcode.
class Emitter {
 public:
  /// Begins a pickle whose top is an OrderedDict: next come keys and values in turn.
  explicit Emitter(int protocol);

  Emitter& op(Op opcode);
  Emitter& integer(std::int64_t number);
  Emitter& text(std::string_view utf8);
  Emitter& sizes(std::span<const std::uint64_t> numbers);
  Emitter& global(std::string_view module, std::string_view name);
  Emitter& empty_ordered_dict();

  /// Announces a bytes object, whose contents the caller puts next in the file.
  Emitter& bytes_of_length(std::uint64_t length);

  /// Ends the dict and the pickle. Metadata that a pickle cannot hold is named in `notes`.
  void finish(const Metadata& metadata, Notes& notes);

  /// What was written since the last call.
  std::string take();

 private:
  void value(const std::string& utf8) { text(utf8); }
  template <typename Number>
  void value(Number number);
  template <typename T>
  void value(const std::vector<T>& list);

  std::string out_;
};

}  // namespace weightcast::pickle
