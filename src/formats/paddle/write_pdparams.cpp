// Lays out Paddle's .pdparams: a pickle of NumPy arrays, and a table of their internal names.

#include "formats/numpy/dtypes.h"
#include "formats/paddle/paddle.h"
#include "formats/pickle/emitter.h"

namespace weightcast::paddle {
namespace {

using pickle::Op;

/// Paddle has no wide unsigned types, and uses NumPy's uint16 for the bits of BF16.
std::optional<std::string> code_of(DType dtype) {
  if (dtype == DType::U16 || dtype == DType::U32 || dtype == DType::U64) return std::nullopt;
  return numpy::code_of(dtype == DType::BF16 ? DType::U16 : dtype);
}

bool holds(DType dtype) { return code_of(dtype).has_value(); }

void emit_dtype(pickle::Emitter& out, std::string_view code) {
  out.global("numpy", "dtype")
      .text(code.substr(1))
      .op(Op::NEWFALSE)
      .op(Op::NEWTRUE)
      .op(Op::TUPLE3)
      .op(Op::REDUCE);
  out.op(Op::MARK).integer(3).text(code.substr(0, 1)).op(Op::NONE).op(Op::NONE).op(Op::NONE);
  out.integer(-1).integer(-1).integer(0).op(Op::TUPLE).op(Op::BUILD);
}

/// The table of internal names, from which a reader can tell which weights are Linear.
void emit_internal_names(pickle::Emitter& out, const Model& model) {
  out.text(internal_names_key).op(Op::EMPTY_DICT).op(Op::MARK);
  std::size_t number = 0;
  for (const NamedTensor& entry : model.tensors()) {
    const std::string layer = !entry.is_linear   ? "layer_"
                              : *entry.is_linear ? "linear_"
                                                 : "create_parameter_";
    out.text(entry.name).text(layer + std::to_string(number++) + ".w_0");
  }
  out.op(Op::SETITEMS);
}

Layout lay_out(const Model& model, const ShardInfo& /*shard_info*/) {
  Layout layout;
  pickle::Emitter out(4);
  for (const NamedTensor& entry : model.tensors()) {
    // NumPy 2 still answers to numpy.core, while NumPy 1 knows no numpy._core.
    out.text(entry.name).global("numpy.core.multiarray", "_reconstruct").global("numpy", "ndarray");
    out.sizes(Shape{0}).text("b").op(Op::TUPLE3).op(Op::REDUCE);
    out.op(Op::MARK).integer(1).sizes(entry.tensor.shape());
    emit_dtype(out, code_of(entry.tensor.dtype()).value_or("|"));
    layout.append(out.op(Op::NEWFALSE).bytes_of_length(entry.tensor.bytes()).take());
    layout.places.push_back(layout.append(entry.tensor));
    out.op(Op::TUPLE).op(Op::BUILD);
  }
  emit_internal_names(out, model);
  out.finish(model.metadata, layout.notes);
  layout.append(out.take());
  return layout;
}

}  // namespace

const Writer pdparams_writer{
    .holds = holds, .lay_out = lay_out, .stem = "model_state", .diffusers_stem = "model_state"};

}  // namespace weightcast::paddle
