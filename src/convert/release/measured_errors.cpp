#include "convert/release/measured_errors.h"

#include <algorithm>

#include "core/fail.h"
#include "core/text/json.h"
#include "core/text/text.h"
#include "io/disk.h"
#include "io/input.h"
#include "io/output/lock.h"
#include "io/zip/crc.h"

namespace weightcast {
namespace fs = std::filesystem;
namespace {

constexpr const char* records_key = "measured_by_weightcast";

fs::path records_beside(const fs::path& file) {
  return io::parent_of(file) / "measured-errors.json";
}

/// A checksum of the size and of evenly spread samples, which is quick for a file of any size.
std::string fingerprint_of(const fs::path& path) {
  constexpr std::uint64_t samples = 64;
  constexpr std::uint64_t sample_bytes = 4096;
  const SharedBytes file = io::open_file(path);
  std::uint32_t crc = 0;
  for (std::uint64_t i = 0; i < samples; ++i) {
    const std::uint64_t offset = i * file->size() / samples;
    const std::string bytes =
        file->read_string(offset, std::min(sample_bytes, file->size() - offset));
    crc = io::continue_crc(crc, std::as_bytes(std::span(bytes)));
  }
  return fmt::format("{}-{:08x}", file->size(), crc);
}

/// The records by fingerprint. Null if the file is there, but holds something else.
Json records_in(const fs::path& path) {
  if (!io::exists(path)) return Json::object();
  const Json document = json_or_null(io::read_text(path));
  const Json& records = field_of(document, records_key);
  return records.is_object() ? records : Json();
}

bool has_quantized_source(const Plan& plan) {
  return std::ranges::any_of(plan.tensors, [](const PlannedTensor& tensor) {
    // New scales come from no source. Any other part that is not recoded is a copy.
    if (tensor.source_bytes == 0 || tensor.tensor.shape().empty()) return false;
    if (tensor.weight && !tensor.recoded) return true;
    // A name that is no plain type's is that of a scheme.
    const std::optional<DType> dtype = find_dtype(tensor.source_type);
    if (!dtype) return true;
    const DTypeInfo& type = info(*dtype);
    return type.kind == Kind::quantized || (type.kind == Kind::floating && type.block_bytes == 1);
  });
}

}  // namespace

void record_errors(const Release& release, std::span<const Summary> summaries) {
  const fs::path path = records_beside(release.plans.front().output);
  const io::FolderLock lock(path.parent_path());
  Json records = records_in(path);
  if (records.is_null()) fail<IoError>("{} is another program's", path_label(path));
  for (std::size_t i = 0; i < release.plans.size(); ++i) {
    const fs::path& file = release.plans[i].files.front().path;
    records[fingerprint_of(file)] = {{"file", path_text(file.filename())},
                                     {"type", release.types[i]},
                                     {"relative_error", summaries[i].total.relative_error()},
                                     {"quantized_source", has_quantized_source(release.plans[i])}};
  }
  io::write_text(path, dump_json({{records_key, records}}, 2) + "\n");
}

std::optional<MeasuredError> measured_error_of(const fs::path& file) {
  const Json records = records_in(records_beside(file));
  if (records.empty()) return std::nullopt;
  const Json& record = field_of(records, fingerprint_of(file));
  const Json& type = field_of(record, "type");
  const Json& error = field_of(record, "relative_error");
  if (!type.is_string() || !error.is_number()) return std::nullopt;
  return MeasuredError{type.get<std::string>(), error.get<double>(),
                       field_of(record, "quantized_source") == true};
}

}  // namespace weightcast
