// Reads .npy arrays and .npz archives.

#include <algorithm>
#include <charconv>

#include "core/byte_reader.h"
#include "core/derived_tensors.h"
#include "core/fail.h"
#include "core/limits.h"
#include "core/sizes.h"
#include "core/stored_tensor.h"
#include "core/strided_view.h"
#include "core/text/pattern.h"
#include "core/text/text.h"
#include "formats/numpy/dtypes.h"
#include "formats/numpy/numpy.h"
#include "formats/text_metadata.h"
#include "io/zip/checked.h"
#include "io/zip/zip.h"
#include "io/zip/zip_records.h"

namespace weightcast::numpy {
namespace {

/// NumPy itself refuses a header of over 10,000 bytes.
constexpr std::uint64_t longest_header = 65535;

std::string_view field(std::string_view header, const Pattern& pattern, std::string_view name) {
  const auto groups = pattern.groups_in(header);
  if (!groups) fail<FormatError>("the .npy header has no valid {}: {}", name, quote(header));
  return groups->front();
}

Shape parse_shape(std::string_view extents) {
  Shape shape;
  for (std::size_t at = 0;
       (at = extents.find_first_of("0123456789", at)) != std::string_view::npos;) {
    limits::check(shape.size() + 1, max_rank, "dimension");
    const auto [end, error] =
        std::from_chars(&extents[at], extents.data() + extents.size(), shape.emplace_back());
    if (error != std::errc()) fail<FormatError>("impossible size: shape {}", quote(extents));
    at = static_cast<std::size_t>(end - extents.data());
  }
  return shape;
}

Tensor read_array(const SharedBytes& bytes, const Input& input) {
  static const Pattern descr(R"(['"]descr['"]\s*:\s*u?['"]?([^'"]*))");
  static const Pattern fortran_order(R"(['"]fortran_order['"]\s*:\s*(True|False))");
  static const Pattern extents(R"(['"]shape['"]\s*:\s*\(((?:\s*\d+L?\s*,)*\s*(?:\d+L?)?\s*)\))");

  // Checking a zip member's CRC would read the whole array just to list it. The header is therefore
  // read unchecked, and checked later with the values.
  const SharedBytes unchecked = io::unchecked(bytes);
  ByteReader reader(*unchecked);
  if (reader.take(magic.size()) != magic) fail<FormatError>("it is not a NumPy array");
  const int version = reader.number<std::uint16_t>() & 0xFF;
  if (version < 1 || version > 3) fail<UnsupportedError>(".npy version {} is unknown", version);
  const std::uint32_t length =
      version == 1 ? reader.number<std::uint16_t>() : reader.number<std::uint32_t>();
  limits::check(length, longest_header, "header byte");
  const std::string_view header = reader.take(length);

  const ElementType type = element_type(field(header, descr, "descr"));
  const Shape shape = parse_shape(field(header, extents, "shape"));
  Tensor stored = stored_tensor(type.dtype, shape, bytes, reader.position(), type.order);
  if (reader.remaining() > stored.bytes()) {
    bytes->read_string(0, 1);  // If the cause is a damaged shape, a CRC says so now.
    input.context.warn(fmt::format("ignored {} after an array",
                                   counted(reader.remaining() - stored.bytes(), "byte")));
  }
  if (field(header, fortran_order, "fortran_order") == "False") return stored;
  return strided_view(stored, {0, shape, column_major_strides(shape)});
}

}  // namespace

bool recognises_npy(std::string_view head) { return head.starts_with(magic); }

bool recognises_npz(std::string_view head) {
  const bool is_empty_archive = head.starts_with(io::zip::end_signature);
  return is_empty_archive || io::first_zip_member(head).value_or("").ends_with(member_suffix);
}

Model read_npy(const Input& input) {
  Model model;
  model.add("", read_array(input.bytes, input));
  return model;
}

Model read_npz(const Input& input) {
  io::ZipArchive archive(input.bytes, input.file_name);
  if (input.strict) archive.report_crcs(input.context);
  std::vector<std::string> names;
  for (const auto& [name, member] : archive.members()) names.push_back(name);
  std::ranges::sort(
      names, {}, [&](const std::string& name) { return archive.members().at(name).header_offset; });

  Model model;
  model.metadata = metadata_from_json(archive.comment());
  std::vector<std::string> others;
  for (const std::string& member : names) {
    if (!member.ends_with(member_suffix)) {
      others.push_back(member);
      continue;
    }
    const std::string name = member.substr(0, member.size() - member_suffix.size());
    model.add(name, located(tensor_label(name), [&] {
                try {
                  return read_array(archive.open(member), input);
                } catch (const UnsupportedError& error) {
                  return unreadable(DType::U8, {0}, error.what());
                }
              }));
  }
  if (!others.empty()) {
    model.origin.notes.add("left out members that are not arrays: " + quote_some(others));
  }
  return model;
}

}  // namespace weightcast::numpy
