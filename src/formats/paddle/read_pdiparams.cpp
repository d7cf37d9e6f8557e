// Reads Paddle's inference weights (.pdiparams), and names them from the program beside them.
//
// A record is a u32 version, a u64 count of LoD levels (each a u64 length and its bytes), a u32
// version, an i32 length, a TensorDesc protobuf of that length, and the data. Records follow the
// program's persistent variables, sorted by name.

#include <algorithm>
#include <array>
#include <map>

#include "core/byte_reader.h"
#include "core/fail.h"
#include "core/limits.h"
#include "core/stored_tensor.h"
#include "core/text/json.h"
#include "core/text/text.h"
#include "formats/paddle/paddle.h"
#include "formats/protobuf.h"

namespace weightcast::paddle {
namespace {

using enum DType;
using protobuf::Message;

constexpr auto types = std::to_array<std::pair<std::uint64_t, DType>>({
    {0, BOOL},
    {1, I16},
    {2, I32},
    {3, I64},
    {4, F16},
    {5, F32},
    {6, F64},
    {20, U8},
    {21, I8},
    {22, BF16},
    {23, C64},
    {24, C128},
    {32, F8_E4M3},
    {33, F8_E5M2},
});

/// Each variable's declared shape, sorted as the records are.
using Variables = std::map<std::string, Shape>;

Tensor read_record(ByteReader& reader, const SharedBytes& bytes) {
  const auto version = reader.number<std::uint32_t>();
  if (version != 0) fail<FormatError>("a record at byte {} is damaged", reader.position() - 4);
  for (auto levels = reader.number<std::uint64_t>(); levels > 0; --levels) {
    reader.skip(reader.number<std::uint64_t>());
  }
  reader.skip(4);
  const Message description(reader.take(reader.number<std::uint32_t>()));
  const auto* type =
      std::ranges::find(types, description.integer(1), &std::pair<std::uint64_t, DType>::first);
  if (type == types.end()) {
    fail<UnsupportedError>("Paddle's type {} is unknown", description.integer(1));
  }
  Tensor tensor = stored_tensor(type->second, description.integers(2), bytes, reader.position());
  reader.skip(tensor.bytes());
  return tensor;
}

/// ProgramDesc.blocks, BlockDesc.vars, then a VarDesc's name, type and persistable flag.
Variables variables_in_protobuf(std::string_view program) {
  constexpr std::uint64_t dense_tensor = 7;
  Variables variables;
  for (const Message& block : Message(program).messages(1)) {
    for (const Message& variable : block.messages(3)) {
      const Message type = variable.message(2);
      if (variable.integer(3) != 0 && type.integer(1) == dense_tensor) {
        variables.emplace(variable.bytes(1), type.message(3).message(1).integers(2));
      }
    }
  }
  return variables;
}

/// In Paddle 3 a parameter is an operation "p", whose fourth attribute is its name.
Variables variables_in_json(std::string_view program) try {
  Variables variables;
  const Json json = parse_python_json(program);
  for (const Json& operation :
       json.at("program").at("regions").at(0).at("blocks").at(0).at("ops")) {
    if (operation.at("#") != "p") continue;
    variables.emplace(operation.at("A").at(3),
                      operation.at("O").at("TT").at("D").at(1).get<Shape>());
  }
  return variables;
} catch (const Json::exception& error) {
  fail<FormatError>("it is not a Paddle program ({})", printable(error.what()));
}

std::optional<Variables> read_program(const Input& input) {
  const std::string stem = input.file_name.substr(0, input.file_name.rfind('.'));
  for (const std::string& name : {stem + ".pdmodel", stem + ".json", std::string("model.pdmodel"),
                                  std::string("inference.pdmodel"), std::string("__model__")}) {
    const SharedBytes file = input.sibling(name);
    if (!file) continue;
    return located(printable(name), [&] {
      limits::check(file->size(), limits::header_bytes, "program byte");
      const std::string program = file->read_string(0, file->size());
      return name.ends_with(".json") ? variables_in_json(program) : variables_in_protobuf(program);
    });
  }
  return std::nullopt;
}

}  // namespace

bool recognises_pdiparams(std::string_view head) {
  // There is no magic number: this is how a record with no LoD levels starts.
  return head.size() > 20 && head.find_first_not_of('\0') == 16 &&
         head.substr(18, 3) == std::string_view("\0\0\x08", 3);
}

Model read_pdiparams(const Input& input) {
  std::vector<Tensor> records;
  for (ByteReader reader(*input.bytes); reader.remaining() > 0;) {
    limits::check(records.size() + 1, limits::tensors, "tensor");
    records.push_back(read_record(reader, input.bytes));
  }

  Model model;
  const std::optional<Variables> variables = read_program(input);
  if (!variables) {
    model.origin.notes.add(
        "no program (.pdmodel or .json) lies beside the file, so its tensors are numbered");
    for (std::size_t i = 0; i < records.size(); ++i) model.add(std::to_string(i), records[i]);
    return model;
  }
  if (variables->size() != records.size()) {
    fail<FormatError>(
        "it has {} and its program names {}: the file is truncated, or they do not belong together",
        counted(records.size(), "tensor"), variables->size());
  }
  auto record = records.begin();
  for (const auto& [name, declared] : *variables) {
    // Old programs declare scalars as [1], and -1 stands for any extent.
    const auto agrees = [](std::uint64_t a, std::uint64_t b) {
      return a == b || static_cast<std::int64_t>(a) < 0;
    };
    if (!std::ranges::equal(declared, record->shape(), agrees) &&
        (declared.size() > 1 || record->elements() != 1)) {
      fail<FormatError>("{} has shape {}, but its program says {}: they do not belong together",
                        tensor_label(name), shape_text(record->shape()), shape_text(declared));
    }
    model.add({.name = name, .tensor = *record++, .is_linear = is_linear_by_internal_name(name)});
  }
  return model;
}

}  // namespace weightcast::paddle
