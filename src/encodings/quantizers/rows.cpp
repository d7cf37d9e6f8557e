#include "encodings/quantizers/rows.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "core/derived_tensors.h"
#include "core/fail.h"
#include "core/job/bands.h"
#include "core/sizes.h"
#include "core/text/text.h"
#include "encodings/arithmetic.h"
#include "encodings/layer.h"
#include "encodings/quantizers/row_bands.h"
#include "encodings/spelling.h"
#include "kernels/numbers.h"

namespace weightcast::encodings {
namespace {

using kernels::RowKind;

constexpr std::uint64_t tile_rows = 128;
constexpr std::uint64_t tile_columns = 4;
constexpr const char* tensor_scale_name = "weight_scale_2";

/// What a kind of rows calls its scales, and the types in which ComfyUI writes them.
struct KindOfRows {
  RowKind kind;
  DType codes;
  const char* row_scales;
  const char* block_scales;
  DType block_type = DType::F8_E4M3;
};

constexpr auto kinds_of_rows = std::to_array<KindOfRows>({
    {RowKind::int8, DType::I8, "weight_scale", nullptr},
    {RowKind::int4, DType::I8, "weight_scale", nullptr},
    {RowKind::grouped, DType::I8, "weight_s_channel", "weight_s_rel"},
    {RowKind::nvfp4, DType::U8, nullptr, "weight_scale"},
    {RowKind::mxfp8, DType::F8_E4M3, nullptr, "weight_scale", DType::F8_E8M0},
});

const KindOfRows& kind_of(const RowLayout& layout) {
  return *std::ranges::find(kinds_of_rows, layout.format.kind, &KindOfRows::kind);
}

/// The types of one weight's stored codes and block scales. Scales in U8 are the bytes of the
/// kind's.
struct StoredTypes {
  DType codes;
  DType block_scales;
};

/// The rows and columns that the block scales of so many rows take, padding included.
Shape block_scales_shape(const RowLayout& layout, std::uint64_t rows) {
  const std::uint64_t across = layout.format.blocks_per_row();
  if (!layout.is_tiled) return {rows, across};
  return {round_up(rows, tile_rows), round_up(across, tile_columns)};
}

/// Calls `visit(index row by row, index as stored)` for the block scales of `rows`. Both count from
/// the first row's: the stored one from the start of its tiles.
template <typename Visit>
void for_each_block(const RowLayout& layout, Range rows, const Visit& visit) {
  const std::uint64_t across = layout.format.blocks_per_row();
  for (std::uint64_t i = 0; i < rows.count; ++i) {
    const std::uint64_t row = rows.first % tile_rows + i;
    const std::uint64_t start = row / tile_rows * tile_rows * round_up(across, tile_columns) +
                                row % 32 * 16 + row % tile_rows / 32 * tile_columns;
    for (std::uint64_t k = 0; k < across; ++k) {
      const std::uint64_t in_tiles =
          start + k / tile_columns * tile_rows * tile_columns + k % tile_columns;
      visit(i * across + k, layout.is_tiled ? in_tiles : i * across + k);
    }
  }
}

void read_block_scales(const RowLayout& layout, const Tensor& scales, const RowBand& band,
                       Workspace& workspace) {
  const std::uint64_t lead = layout.is_tiled ? band.rows.first % tile_rows : 0;
  const Shape shape = block_scales_shape(layout, lead + band.rows.count);
  const Scratch<float> stored(workspace, shape[0] * shape[1]);
  kernels::read_floats(scales, (band.rows.first - lead) * shape[1], stored.span(), workspace);
  float* out = band.scales().of_blocks;
  for_each_block(layout, band.rows,
                 [&](auto index, auto place) { out[index] = stored.data()[place]; });
}

void write_block_scales(const RowLayout& layout, DType dtype, const RowBand& band,
                        std::span<std::byte> out, Workspace& workspace) {
  const std::span scales(band.scales().of_blocks, band.rows.count * band.format.blocks_per_row());
  if (dtype == DType::F32) {
    std::memcpy(out.data(), scales.data(), scales.size_bytes());
    return;
  }
  const Scratch<std::byte> bytes(workspace, scales.size());
  if (kind_of(layout).block_type == DType::F8_E8M0) {
    std::ranges::transform(scales, bytes.data(), [](float power_of_two) {
      return static_cast<std::byte>(std::bit_cast<std::uint32_t>(power_of_two) >> 23);
    });
  } else {
    kernels::active_kernels()
        .codec(DType::F8_E4M3)
        .encode(scales.data(), bytes.data(), scales.size());
  }
  for_each_block(layout, band.rows,
                 [&](auto index, auto place) { out[place] = bytes.data()[index]; });
}

/// The stored tensors of a source that encodes, the codes first.
std::vector<Encoding::Part> parts_of(const RowLayout& layout, StoredTypes types,
                                     const RowSource& source) {
  const KindOfRows& kind = kind_of(layout);
  std::vector<const char*> names{"weight"};
  std::vector<BandedPart> banded{{types.codes, {layout.rows, layout.format.bytes_per_row()}}};
  if (kind.block_scales != nullptr) {
    names.push_back(kind.block_scales);
    banded.push_back({types.block_scales, block_scales_shape(layout, layout.rows),
                      layout.is_tiled ? tile_rows : 1});
  }
  if (kind.row_scales != nullptr) {
    names.push_back(kind.row_scales);
    banded.push_back(
        {DType::F32, kind.kind == RowKind::int8 ? Shape{layout.rows, 1} : Shape{layout.rows}});
  }
  const auto encode = [=](Range rows, std::span<const std::span<std::byte>> out,
                          Workspace& workspace) {
    RowBand band(layout, source.tensor_scale, rows, workspace);
    const Loss loss = source.fill(band, workspace);
    workspace.loss += loss;
    std::memcpy(out[0].data(), band.codes(), out[0].size());
    if (kind.block_scales != nullptr) {
      write_block_scales(layout, types.block_scales, band, out[1], workspace);
    }
    if (kind.row_scales != nullptr) {
      std::memcpy(out.back().data(), band.scales().of_rows, out.back().size());
    }
  };
  std::vector<Encoding::Part> parts;
  for (const Tensor& tensor : encode_in_bands(source.inputs, banded, encode)) {
    parts.push_back({names[parts.size()], tensor});
  }
  if (kind.kind == RowKind::nvfp4) parts.push_back({tensor_scale_name, source.tensor_scale});
  return parts;
}

Decoding decoding_of(const RowLayout& layout, StoredTypes types, const RowSource& source) {
  const Tensor before = values_of(layout, source);
  return {before, [=](const Tensor& after, const Guide& guide) {
            const RowSource merged = merging_into(layout, source, before, after, guide.importance);
            return Rewritten{values_of(layout, merged), parts_of(layout, types, merged)};
          }};
}

void check_layout(const RowLayout& layout, const Tensor& codes) {
  const kernels::RowFormat& format = layout.format;
  check_rotation({format.rotation}, {layout.rows, format.columns});
  const bool fills_planes = format.bits() % 4 == 0 || format.columns % 8 == 0;
  if (format.columns == 0 || !fills_planes ||
      format.columns % std::max<std::size_t>(format.block(), 1) != 0 ||
      info(codes.dtype()).block_bytes != 1 ||
      codes.bytes() != checked_multiply(layout.rows, format.bytes_per_row())) {
    fail<FormatError>("{} codes of shape {} make no rows of {} weights in blocks of {}",
                      name_of(codes.dtype()), shape_text(codes.shape()), format.columns,
                      format.block());
  }
  if (layout.codebook) {
    expect_numbers(*layout.codebook, std::uint64_t{1} << format.bits(), "code values");
  }
}

}  // namespace

Decoding decode_rows(Layer& layer, const RowLayout& layout) {
  const KindOfRows& kind = kind_of(layout);
  check_layout(layout, layer.weight());
  const Tensor codes = reinterpreted(layer.weight(), DType::U8, {layer.weight().bytes()});
  StoredTypes types{layer.weight().dtype(), kind.block_type};
  std::optional<Tensor> block_scales;
  std::optional<Tensor> row_scales;
  if (kind.block_scales != nullptr) {
    const Tensor stored = layer.take(kind.block_scales);
    const bool is_f32 = kind.kind == RowKind::grouped && stored.dtype() == DType::F32;
    types.block_scales = stored.dtype();
    block_scales = reinterpreted(stored, is_f32 ? DType::F32 : kind.block_type,
                                 block_scales_shape(layout, layout.rows));
  }
  if (kind.row_scales != nullptr) {
    row_scales = layer.take(kind.row_scales);
    expect_numbers(*row_scales, layout.rows, "scales");
  }
  const Tensor scale =
      kind.kind == RowKind::nvfp4 ? layer.take(tensor_scale_name) : constants(std::array{1.0F});
  expect_numbers(scale, 1, "global scales");

  const auto read = [=](RowBand& band, Workspace& workspace) {
    const std::uint64_t width = band.format.bytes_per_row();
    codes.read({band.rows.first * width, band.rows.count * width},
               {band.codes(), band.rows.count * width}, workspace);
    if (block_scales) read_block_scales(layout, *block_scales, band, workspace);
    if (row_scales) {
      kernels::read_floats(*row_scales, band.rows.first, {band.scales().of_rows, band.rows.count},
                           workspace);
    }
    return Loss();
  };
  return decoding_of(layout, types, {{codes}, scale, read});
}

Tensor encode_rows(const Tensor& values, const Guide& guide, const RowLayout& layout,
                   std::string_view name, const Json& settings) {
  const KindOfRows& kind = kind_of(layout);
  // ComfyUI stores E8M0 as bytes, since older versions of safetensors have no such type.
  const StoredTypes types{kind.codes,
                          kind.block_type == DType::F8_E8M0 ? DType::U8 : kind.block_type};
  RowSource source = encoding_of(layout, guide.before.value_or(values), guide.importance);
  if (guide.before) source = merging_into(layout, source, *guide.before, values, guide.importance);
  Encoding encoding{std::string(name), parts_of(layout, types, source)};
  if (layout.codebook) encoding.parts.push_back({"weight_codebook", *layout.codebook});
  encoding.parts.push_back(settings_part(settings));
  const Decoding decoding = decoding_of(layout, types, source);
  return encoded(decoding.values, std::move(encoding), decoding.rewrite);
}

}  // namespace weightcast::encodings
