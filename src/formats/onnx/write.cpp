// Lays out an ONNX file, with its tensors inside it or in one data file beside it.

#include <algorithm>
#include <utility>

#include "core/sizes.h"
#include "core/stored_tensor.h"
#include "core/text/text.h"
#include "formats/onnx/document.h"
#include "weightcast/error.h"

namespace weightcast::onnx {
namespace {

/// Protobuf's readers stop at 2 GiB, and runtimes add to a model before they copy it.
constexpr std::uint64_t largest_model = (std::uint64_t{2} << 30) - (std::uint64_t{16} << 20);

/// Smaller tensors stay inside the graph's file, because shape inference reads them.
constexpr std::uint64_t smallest_external = 1024;

/// Large tensors start where every system can map them.
std::uint64_t alignment_for(std::uint64_t bytes) { return bytes >= (1U << 20) ? 1U << 16 : 64; }

/// The bytes of a message, with gaps for the tensors whose values are yet to be read.
struct Rope {
  struct Gap {
    std::size_t after;  ///< How much of the framing comes before it.
    std::string name;
    Tensor tensor;
  };

  std::string framing;
  std::vector<Gap> gaps;
  std::uint64_t gap_bytes = 0;

  std::uint64_t size() const { return checked_add(framing.size(), gap_bytes); }

  void append(Number number, Rope inner) {
    append_head(framing, number, Wire::delimited, inner.size());
    for (Gap& gap : inner.gaps) {
      gap.after += framing.size();
      gaps.push_back(std::move(gap));
    }
    framing += inner.framing;
    gap_bytes = checked_add(gap_bytes, inner.gap_bytes);
  }
};

class Serializer {
 public:
  /// An empty `data_name` keeps every tensor inside.
  explicit Serializer(std::string data_name) : data_name_(std::move(data_name)) {}

  Rope content_of(const Field& message, std::string_view name = {}) {
    if (message.kind == Kind::node) name = message.text(of_node::output);
    Rope rope;
    for (const Field& field : message.fields) {
      if (field.kind == Kind::bytes) {
        append_field(rope.framing, field);
      } else {
        rope.append(field.number, content_of(field, name));
      }
    }
    if (message.kind != Kind::tensor || message.constant->type->bits == 0) return rope;
    const std::string_view own = message.text(of_tensor::name);
    add_values(std::string(own.empty() ? name : own), *message.constant, rope);
    return rope;
  }

  graphs::GraphLayout finish(const Rope& rope, const std::string& file_name) && {
    if (data_bytes_ > 0) layout_.files.push_back({path_from_text(data_name_), data_bytes_, {}});
    PlannedFile file{path_from_text(file_name), rope.size(), {}};
    const SharedBytes framing = memory_source(rope.framing);
    std::uint64_t framed = 0;
    std::uint64_t offset = 0;
    const auto frame_up_to = [&](std::uint64_t end) {
      file.pieces.push_back({offset, stored_tensor(DType::U8, {end - framed}, framing, framed)});
      offset += end - std::exchange(framed, end);
    };
    for (const Rope::Gap& gap : rope.gaps) {
      frame_up_to(gap.after);
      layout_.tensors.push_back(graphs::placed(gap.name, gap.tensor, layout_.files.size(), offset));
      offset += gap.tensor.bytes();
    }
    frame_up_to(rope.framing.size());
    layout_.files.push_back(std::move(file));
    return std::move(layout_);
  }

 private:
  void add_values(const std::string& name, const graphs::Constant& constant, Rope& rope) {
    const std::uint64_t bytes = constant.stored.bytes();
    if (data_name_.empty() || bytes < smallest_external) {
      return rope.append(of_tensor::raw, {"", {{0, name, constant.stored}}, bytes});
    }
    const std::uint64_t offset = round_up(data_bytes_, alignment_for(bytes));
    data_bytes_ = checked_add(offset, bytes);
    layout_.tensors.push_back(graphs::placed(name, constant.stored, 0, offset));
    for (const auto& [key, value] : {std::pair{"location", data_name_},
                                     {"offset", std::to_string(offset)},
                                     {"length", std::to_string(bytes)}}) {
      append_field(rope.framing,
                   flat_message(of_tensor::external, {text_field(of_entry::key, key),
                                                      text_field(of_entry::value, value)}));
    }
    append_field(rope.framing, integer_field(of_tensor::location, 1));
  }

  std::string data_name_;
  std::uint64_t data_bytes_ = 0;
  graphs::GraphLayout layout_;
};

}  // namespace

graphs::GraphLayout Document::lay_out(const graphs::Edits& edits, const std::string& file_name,
                                      bool in_one_file) const {
  Notes notes;
  const Field result = edited(edits, notes);
  // The data file is named as the exporter would have: torch's way, or else optimum's.
  const bool has_torch_suffix =
      !info.data_files.empty() && info.data_files.front().extension() == ".data";
  const std::string data_name = file_name + (has_torch_suffix ? ".data" : "_data");

  const bool is_external = !in_one_file && !info.data_files.empty();
  Serializer serializer(is_external ? data_name : "");
  Rope rope = serializer.content_of(result);
  if (!is_external && rope.size() > largest_model) {
    serializer = Serializer(data_name);
    rope = serializer.content_of(result);
    if (!in_one_file) {
      notes.add("an ONNX file must stay below 2 GiB, so the weights go in " + quote(data_name));
    }
  }
  if (rope.size() > largest_model) {
    throw UnsupportedError("even without its weights, the graph passes ONNX's limit of 2 GiB");
  }
  graphs::GraphLayout layout = std::move(serializer).finish(rope, file_name);
  layout.notes = std::move(notes);
  return layout;
}

}  // namespace weightcast::onnx
