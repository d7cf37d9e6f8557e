// Lays out the smallest zip that torch.load accepts with weights_only and mmap. ".format_version"
// is left out on purpose: it promises PyTorch's exact padding, and any other then loads as garbage.

#include <algorithm>
#include <unordered_map>

#include "core/fail.h"
#include "core/strided_view.h"
#include "core/text/text.h"
#include "formats/pickle/emitter.h"
#include "formats/pytorch/dtypes.h"
#include "formats/pytorch/pytorch.h"
#include "formats/zip_layout.h"

namespace weightcast::pytorch {
namespace {

using pickle::Op;

const TorchType* find_type(DType dtype) {
  return std::ranges::find(torch_types, dtype, &TorchType::dtype);
}

bool holds(DType dtype) { return find_type(dtype) != torch_types.end(); }

Shape torch_shape(const NamedTensor& entry) {
  Shape shape = entry.tensor.shape();
  if (entry.tensor.dtype() != DType::F4) return shape;
  if (shape.back() % 2 != 0) {
    fail<UnsupportedError>("{}: PyTorch needs rows of F4 to be even", tensor_label(entry.name));
  }
  shape.back() /= 2;
  return shape;
}

void emit_tensor(pickle::Emitter& out, const NamedTensor& entry, std::size_t key) {
  const TorchType& type = *find_type(entry.tensor.dtype());
  const bool is_typed = !type.storage.empty();
  const Shape shape = torch_shape(entry);
  std::vector<std::uint64_t> strides = column_major_strides({shape.rbegin(), shape.rend()});
  std::ranges::reverse(strides);

  out.global("torch._utils", is_typed ? "_rebuild_tensor_v2" : "_rebuild_tensor_v3").op(Op::MARK);
  out.op(Op::MARK).text("storage");
  out.global(is_typed ? "torch" : "torch.storage", is_typed ? type.storage : "UntypedStorage");
  out.text(std::to_string(key)).text("cpu");
  out.integer(static_cast<std::int64_t>(is_typed ? entry.tensor.elements() : entry.tensor.bytes()));
  out.op(Op::TUPLE).op(Op::BINPERSID);
  out.integer(0).sizes(shape).sizes(strides).op(Op::NEWFALSE).empty_ordered_dict();
  if (!is_typed) out.global("torch", type.name);
  out.op(Op::TUPLE).op(Op::REDUCE);
}

void emit_embedding(pickle::Emitter& out, const NamedTensor& entry, std::size_t key,
                    std::string_view name) {
  constexpr int clip_asterisk = 265;
  out.text("string_to_token").op(Op::EMPTY_DICT).text("*").integer(clip_asterisk).op(Op::SETITEM);
  emit_tensor(out.text("string_to_param").op(Op::EMPTY_DICT).text("*"), entry, key);
  out.op(Op::SETITEM).text("name").text(name);
}

Layout lay_out(const Model& model, const ShardInfo& /*shard_info*/) {
  pickle::Emitter out(2);
  std::vector<const Tensor*> storages;
  std::unordered_map<std::string_view, std::size_t> keys;
  for (const NamedTensor& entry : model.tensors()) {
    if (!entry.tied_to) storages.push_back(&entry.tensor);
    const std::size_t key = entry.tied_to ? keys.at(*entry.tied_to) : storages.size() - 1;
    keys.emplace(entry.name, key);
    if (entry.name == embedding_key) {
      emit_embedding(out, entry, key, text_at(model.metadata, "name"));
    } else {
      emit_tensor(out.text(entry.name), entry, key);
    }
  }
  Notes notes;
  out.finish(model.metadata, notes);

  ZipLayout zip;
  zip.add_file("archive/data.pkl", out.take());
  zip.add_file("archive/byteorder", "little");
  for (std::size_t key = 0; key < storages.size(); ++key) {
    zip.add_tensor(fmt::format("archive/data/{}", key), "", *storages[key]);
  }
  zip.add_file("archive/version", "3\n");

  Layout layout = zip.finish();
  const std::vector<Placement> by_key = std::exchange(layout.places, {});
  for (const NamedTensor& entry : model.tensors()) {
    const Placement& place = by_key[keys.at(entry.name)];
    layout.places.push_back(entry.tied_to ? Placement{place.offset, true} : place);
  }
  layout.notes = notes;
  return layout;
}

}  // namespace

const Writer writer{
    .holds = holds, .lay_out = lay_out, .stem = "pytorch_model", .holds_encodings = true};

}  // namespace weightcast::pytorch
