// Reads GGUF files of versions 1 to 3, in either byte order.

#include <algorithm>
#include <bit>

#include "core/byte_reader.h"
#include "core/derived_tensors.h"
#include "core/fail.h"
#include "core/limits.h"
#include "core/sizes.h"
#include "core/stored_tensor.h"
#include "core/text/text.h"
#include "formats/gguf/gguf.h"

namespace weightcast::gguf {
namespace {

/// The limit for all of a file's arrays together. The largest tokenizers have under a million
/// tokens and merges.
constexpr std::uint64_t most_strings = 2'500'000;

/// Reads the fields of a header in the file's version and byte order.
class FieldReader {
 public:
  explicit FieldReader(const ByteSource& bytes) : reader_(bytes, magic.size()) {
    const std::string_view field = reader_.take(4);
    // Nothing flags a big-endian file but its version, which then reads as a huge number.
    if (load<std::uint16_t>(field.data()) == 0) order_ = std::endian::big;
    version_ = load<std::uint32_t>(field.data(), order_);
    if (version_ < 1 || version_ > 3) {
      fail<UnsupportedError>("GGUF version {} is unknown; weightcast reads 1 to 3", version_);
    }
  }

  std::endian order() const { return order_; }
  std::uint32_t version() const { return version_; }
  std::uint64_t position() const { return reader_.position(); }

  template <typename T>
  T scalar() {
    if constexpr (std::same_as<T, std::string>) {
      return std::string(reader_.take(size()));
    } else if constexpr (std::same_as<T, bool>) {
      return reader_.number<std::uint8_t>() != 0;
    } else {
      return reader_.number<T>(order_);
    }
  }

  std::uint64_t size() { return version_ == 1 ? scalar<std::uint32_t>() : scalar<std::uint64_t>(); }

  /// The count that comes next, which is also added to `total`.
  std::uint64_t count(std::string_view noun, std::uint64_t limit, std::uint64_t& total) {
    const std::uint64_t claimed = size();
    total = checked_add(total, claimed);
    limits::check(total, limit, noun);
    return claimed;
  }

  Value value() {
    const auto type = scalar<std::uint32_t>();
    return type == value_type_id<Array>() ? value_of(scalar<std::uint32_t>(), true)
                                          : value_of(type, false);
  }

 private:
  template <std::uint32_t Id = 0>
  Value value_of(std::uint32_t type, bool is_array) {
    if constexpr (Id == std::tuple_size_v<ValueTypes>) {
      fail<FormatError>("unknown value type {}", type);
    } else {
      using T = std::tuple_element_t<Id, ValueTypes>;
      if (type != Id) return value_of<Id + 1>(type, is_array);
      if constexpr (std::same_as<T, Array>) {
        fail<UnsupportedError>("it is an array of arrays, which ggml does not read either");
      } else {
        if (!is_array) return scalar<T>();
        const std::uint64_t length = std::same_as<T, std::string>
                                         ? count("string", most_strings, strings_)
                                         : count("array element", limits::items, numbers_);
        // The vector is reserved and not resized, so that a false count touches no memory.
        std::vector<T> items;
        items.reserve(length);
        while (items.size() < length) items.push_back(scalar<T>());
        return items;
      }
    }
  }

  ByteReader reader_;
  std::endian order_ = std::endian::little;
  std::uint32_t version_ = 0;
  std::uint64_t strings_ = 0;
  std::uint64_t numbers_ = 0;
};

struct Entry {
  std::string name;
  DType dtype = DType::U8;
  Shape shape{};
  std::uint64_t offset = 0;
  /// Why the tensor cannot be read, if its type is unknown.
  std::string obstacle{};
};

void set_type(Entry& entry, std::uint32_t id) {
  const auto* type = std::ranges::find(tensor_types, id, &TensorType::id);
  if (type != tensor_types.end()) {
    entry.dtype = type->dtype;
    return;
  }
  const bool is_fork = id == 36 || (id >= 97 && id < 400);
  entry.obstacle =
      fmt::format("tensor type {} is {}", id,
                  is_fork ? "private to ik_llama.cpp" : "retired from ggml, or too new");
}

Entry read_entry(FieldReader& fields) {
  Entry entry{fields.scalar<std::string>()};
  located(tensor_label(entry.name), [&] {
    const auto rank = fields.scalar<std::uint32_t>();
    limits::check(rank, max_rank, "dimension");
    entry.shape.resize(rank);
    std::generate(entry.shape.rbegin(), entry.shape.rend(), [&] { return fields.size(); });
    set_type(entry, fields.scalar<std::uint32_t>());
    entry.offset = fields.scalar<std::uint64_t>();
    const std::uint32_t block = info(entry.dtype).block_elements;
    if (rank > 0 && entry.shape.back() % block != 0) {
      fail<FormatError>("impossible shape: rows of {} do not fill {} blocks of {}",
                        entry.shape.back(), name_of(entry.dtype), block);
    }
  });
  return entry;
}

std::uint32_t alignment_in(const Metadata& metadata) {
  const auto found = metadata.find(alignment_key);
  if (found == metadata.end()) return default_alignment;
  const auto* alignment = std::get_if<std::uint32_t>(&found->second);
  if (alignment == nullptr || !std::has_single_bit(*alignment)) {
    fail<FormatError>("{} must be a 32-bit power of two, but is {}", alignment_key,
                      quote(to_text(found->second)));
  }
  return *alignment;
}

void restore_true_shape(Entry& entry, Model& model) {
  const auto record = model.metadata.extract(std::string(true_shape_prefix) + entry.name);
  if (record.empty()) return;
  const auto* extents = std::get_if<std::vector<std::int32_t>>(&record.mapped());
  const Shape shape = extents == nullptr ? Shape() : Shape(extents->begin(), extents->end());
  if (extents == nullptr ||
      checked_elements(DType::U8, shape) != checked_elements(entry.dtype, entry.shape)) {
    fail<FormatError>("it is stored as {}, which its orig_shape {} does not fit",
                      shape_text(entry.shape), quote(to_text(record.mapped())));
  }
  if (shape != entry.shape) model.origin.stored_shapes.emplace(entry.name, entry.shape);
  entry.shape = shape;
}

/// Warns of what weightcast reads but ggml refuses, whatever the model.
void check_strictly(const FieldReader& fields, const std::vector<Entry>& entries,
                    const Metadata& metadata, const Input& input) {
  const Context& context = input.context;
  if (fields.version() == 1) context.warn("GGUF version 1, which ggml no longer reads");
  if (fields.order() == std::endian::big) {
    context.warn("big-endian, which ggml reads only on such machines");
  }
  if (metadata.contains("")) context.warn("a metadata key is empty");
  const std::uint32_t alignment = alignment_in(metadata);
  std::uint64_t end = 0;
  for (const Entry& entry : entries) {
    if (!entry.obstacle.empty()) return;  // An unknown type has no known size.
    if (entry.offset != end) {
      return context.warn(fmt::format("{} is at offset {}, not at {} where the one before it ends",
                                      tensor_label(entry.name), entry.offset, end));
    }
    end += round_up(byte_size(entry.dtype, checked_elements(entry.dtype, entry.shape)), alignment);
  }
  end += round_up(fields.position(), alignment);
  if (input.bytes->size() > end) {
    context.warn(
        fmt::format("{} after the last tensor", counted(input.bytes->size() - end, "byte")));
  }
}

}  // namespace

bool recognises(std::string_view head) { return head.starts_with(magic); }

Model read(const Input& input) {
  FieldReader fields(*input.bytes);
  const std::uint64_t tensor_count = fields.size();
  limits::check(tensor_count, limits::tensors, "tensor");
  const std::uint64_t key_count = fields.size();
  // Each tensor may have a key for its true shape.
  limits::check(key_count, 2 * limits::tensors, "metadata key");

  Model model;
  for (std::uint64_t i = 0; i < key_count; ++i) {
    const auto key = fields.scalar<std::string>();
    Value value = located("metadata " + quote(key), [&] { return fields.value(); });
    if (!model.metadata.try_emplace(key, std::move(value)).second) {
      input.context.warn(fmt::format("metadata {} occurs twice; using the first", quote(key)));
    }
  }
  std::vector<Entry> entries;
  for (std::uint64_t i = 0; i < tensor_count; ++i) entries.push_back(read_entry(fields));

  if (input.strict) check_strictly(fields, entries, model.metadata, input);

  const std::uint64_t data_start = round_up(fields.position(), alignment_in(model.metadata));
  for (Entry& entry : entries) {
    Tensor tensor = located(tensor_label(entry.name), [&] {
      if (!input.options.raw) restore_true_shape(entry, model);
      if (!entry.obstacle.empty()) return unreadable(entry.dtype, entry.shape, entry.obstacle);
      return stored_tensor(entry.dtype, entry.shape, input.bytes,
                           checked_add(data_start, entry.offset), fields.order());
    });
    model.add(std::move(entry.name), std::move(tensor));
  }
  return model;
}

}  // namespace weightcast::gguf
