// Lays out .npy arrays and .npz archives.

#include <map>

#include "core/byte_order.h"
#include "core/fail.h"
#include "core/sizes.h"
#include "core/text/text.h"
#include "formats/numpy/dtypes.h"
#include "formats/numpy/numpy.h"
#include "formats/text_metadata.h"
#include "formats/zip_layout.h"
#include "io/zip/zip_records.h"

namespace weightcast::numpy {
namespace {

bool holds(DType dtype) { return code_of(dtype).has_value(); }

std::string header_for(const Tensor& tensor) {
  constexpr std::size_t preamble = magic.size() + 4;
  std::string literal =
      fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}{}), }}",
                  code_of(tensor.dtype()).value_or(""), fmt::join(tensor.shape(), ", "),
                  tensor.shape().size() == 1 ? "," : "");
  literal.resize(round_up(preamble + literal.size() + 1, 64) - preamble, ' ');
  literal.back() = '\n';
  std::string header(magic);
  append<std::uint16_t>(header, 1);
  append(header, static_cast<std::uint16_t>(literal.size()));
  return header + literal;
}

Layout lay_out_npy(const Model& model, const ShardInfo& /*shard_info*/) {
  if (model.tensors().size() != 1) {
    fail<UnsupportedError>(".npy holds one tensor, not {}; write .npz, or pick one with --include",
                           model.tensors().size());
  }
  const NamedTensor& entry = model.tensors().front();
  Layout layout;
  layout.append(header_for(entry.tensor));
  layout.places.push_back(layout.append(entry.tensor));
  if (!entry.name.empty() || !model.metadata.empty()) {
    layout.notes.add(".npy keeps neither a name nor metadata");
  }
  return layout;
}

/// The metadata as a zip comment. If it does not fit, the longest values are dropped first, so that
/// a tokenizer or a thumbnail does not crowd out the rest.
std::string comment_for(Metadata metadata, Notes& notes) {
  std::multimap<std::size_t, std::string> keys_by_size;
  for (const auto& [key, value] : metadata) {
    Notes unsaid;
    keys_by_size.emplace(metadata_as_json({{key, value}}, unsaid).size(), key);
  }
  std::size_t total = 0;
  std::vector<std::string> dropped;
  for (const auto& [size, key] : keys_by_size) {
    total += size - 1;  // Joined, the entries share their braces and need a comma each.
    if (total < io::zip::longest_comment) continue;
    metadata.erase(key);
    dropped.push_back(key);
  }
  if (!dropped.empty()) {
    notes.add(".npz has room for 64 KiB of metadata, so this is dropped: " + quote_some(dropped));
  }
  return metadata.empty() ? "" : metadata_as_json(metadata, notes);
}

Layout lay_out_npz(const Model& model, const ShardInfo& /*shard_info*/) {
  ZipLayout zip;
  for (const NamedTensor& entry : model.tensors()) {
    zip.add_tensor(entry.name + std::string(member_suffix), header_for(entry.tensor), entry.tensor);
  }
  Notes notes;
  Layout layout = zip.finish(comment_for(model.metadata, notes));
  layout.notes = notes;
  return layout;
}

}  // namespace

const Writer npy_writer{.holds = holds, .lay_out = lay_out_npy, .sharding = Sharding::none};
const Writer npz_writer{.holds = holds, .lay_out = lay_out_npz, .sharding = Sharding::none};

}  // namespace weightcast::numpy
