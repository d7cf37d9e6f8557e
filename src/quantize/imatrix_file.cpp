// In GGUF, `NAME.in_sum2` holds sums of squares and `NAME.counts` how many went into them, one
// count for each expert. The older format is all 32-bit numbers:
//
//   entry count
//   for each entry: name length, name, calls, value count, values (the mean, times calls)
//   optionally: chunk count, length of the data set's name, that name

#include "quantize/imatrix_file.h"

#include <algorithm>
#include <cmath>

#include "core/byte_reader.h"
#include "core/fail.h"
#include "core/sizes.h"
#include "core/text/text.h"
#include "io/inputs.h"
#include "weightcast/open.h"
#include "weightcast/values.h"

namespace weightcast {
namespace {

void require_squares(std::string_view name, const std::vector<float>& values) {
  const auto bad =
      std::ranges::find_if(values, [](float value) { return !std::isfinite(value) || value < 0; });
  if (bad == values.end()) return;
  fail<FormatError>(
      "{} holds {}, which no sum of squares can; if the model overflowed, calibrate it in a wider "
      "type",
      quote(name), *bad);
}

std::vector<float> means_of(const Model& file, const std::string& name) {
  const Tensor* stored_counts = file.find(name + ".counts");
  if (stored_counts == nullptr) {
    fail<FormatError>("{} is missing beside its sums", quote(name + ".counts"));
  }
  std::vector<float> values = to_floats(file.at(name + ".in_sum2"));
  const std::vector<float> counts = to_floats(*stored_counts);
  require_squares(name, values);
  require_squares(name + ".counts", counts);
  if (counts.empty() || values.size() % counts.size() != 0) {
    fail<FormatError>("{} has {} for {}", quote(name), counted(counts.size(), "count"),
                      counted(values.size(), "sum"));
  }
  const std::size_t columns = values.size() / counts.size();
  for (std::size_t i = 0; i < values.size(); ++i) {
    const float count = counts[i / columns];
    values[i] = count >= 1 ? values[i] / count : 0;
  }
  return values;
}

ImatrixFile read_gguf(const Model& file) {
  constexpr std::string_view suffix = ".in_sum2";
  ImatrixFile result;
  for (const NamedTensor& entry : file.tensors()) {
    if (!entry.name.ends_with(suffix)) continue;
    const std::string name = entry.name.substr(0, entry.name.size() - suffix.size());
    result.entries.emplace(name, means_of(file, name));
  }
  if (result.entries.empty()) {
    fail<FormatError>("it is a GGUF but no importance matrix: no tensor's name ends in {}", suffix);
  }
  for (const auto& [key, value] : file.metadata) {
    const auto* names = std::get_if<std::vector<std::string>>(&value);
    const auto* number = std::get_if<std::uint32_t>(&value);
    if (key == "imatrix.datasets" && names != nullptr && !names->empty()) {
      result.dataset = names->front();
    }
    if (key == "imatrix.chunk_count" && number != nullptr) result.chunks = *number;
  }
  return result;
}

bool starts_as_legacy(const ByteSource& file) {
  constexpr std::uint64_t shortest_entry = 17;
  constexpr std::uint32_t longest_name = 1024;
  if (file.size() < 4 + shortest_entry) return false;
  ByteReader reader(file);
  const auto entries = reader.number<std::uint32_t>();
  const auto name_length = reader.number<std::uint32_t>();
  return entries > 0 && entries <= file.size() / shortest_entry && name_length > 0 &&
         name_length <= longest_name;
}

ImatrixFile read_legacy(const ByteSource& file) {
  if (!starts_as_legacy(file)) {
    fail<FormatError>("it is not an importance matrix in either of llama-imatrix's formats");
  }
  ByteReader reader(file, 0, max_size);
  const auto text = [&] { return std::string(reader.take(reader.number<std::uint32_t>())); };
  ImatrixFile result;
  for (auto left = reader.number<std::uint32_t>(); left > 0; --left) {
    const std::string name = text();
    const auto calls = static_cast<float>(std::max(reader.number<std::int32_t>(), 1));
    const std::uint64_t count = reader.number<std::uint32_t>();
    file.require(reader.position(), 4 * count);
    std::vector<float> values(count);
    for (float& value : values) value = reader.number<float>() / calls;
    require_squares(name, values);
    if (!result.entries.emplace(name, std::move(values)).second) {
      fail<FormatError>("{} occurs twice", quote(name));
    }
  }
  if (reader.remaining() >= 4) result.chunks = reader.number<std::uint32_t>();
  if (reader.remaining() >= 4) result.dataset = text();
  return result;
}

}  // namespace

ImatrixFile read_imatrix(const std::filesystem::path& path, const Context& context) {
  return located("--imatrix", [&] {
    const SharedBytes file = located(path_label(path), [&] { return io::open_input(path, path); });
    if (file->size() >= 4 && file->read_string(0, 4) == "GGUF") {
      const Model model = open(path, {.raw = true}, context);
      return located(path_label(path), [&] { return read_gguf(model); });
    }
    return located(path_label(path), [&] { return read_legacy(*file); });
  });
}

}  // namespace weightcast
