// Prints a digest of what every kernel makes of the F32 values on standard input, for each
// instruction set. It needs only the kernels and headers, so that it is easy to cross-compile.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <iostream>
#include <map>
#include <string>
#include <vector>

#include "kernels/kernels.h"
#include "kernels/rows/rows.h"

namespace {

using namespace weightcast;

template <typename T>
void report(const kernels::KernelSet& set, const std::string& what, const std::vector<T>& data) {
  std::uint64_t hash = 0xCBF29CE484222325;  // FNV-1a
  for (const std::byte byte : std::as_bytes(std::span(data))) {
    hash = (hash ^ static_cast<std::uint64_t>(byte)) * 0x100000001B3;
  }
  std::cout << set.name << ' ' << what << ' ' << hash << '\n';
}

/// Of bytes too small to make an infinite scale, and so a NaN, whose bits differ between
/// processors.
void run_decoder(const kernels::KernelSet& set, DType dtype) {
  std::vector<float> values(1024);
  std::vector<std::byte> bytes(byte_size(dtype, values.size()));
  for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<std::byte>(i * i % 109);
  set.codec(dtype).decode(bytes.data(), values.data(), values.size());
  report(set, std::string(name_of(dtype)) + "/decode", values);
}

void run_codec(const kernels::KernelSet& set, DType dtype, std::vector<float> values,
               const std::vector<float>& importance) {
  const kernels::Codec codec = set.codec(dtype);
  const std::string name(name_of(dtype));
  const auto largest = static_cast<float>(info(dtype).largest);
  for (float& value : values) value = std::clamp(value, -largest, largest);
  std::vector<std::byte> bytes(byte_size(dtype, values.size()));
  codec.encode(values.data(), bytes.data(), values.size());
  report(set, name + "/encode", bytes);

  std::vector<float> restored(values.size());
  codec.decode(bytes.data(), restored.data(), values.size());
  report(set, name + "/decode", restored);
  const Loss loss = set.compare(values.data(), restored.data(), values.size());
  report(set, name + "/loss", std::vector{loss.squared_signal, loss.squared_error, loss.max_error});

  if (codec.search == nullptr) return;
  codec.search(values.data(), importance.data(), effort_for(dtype, kernels::Level::weighted),
               bytes.data(), values.size());
  report(set, name + "/weighted", bytes);
  codec.search(values.data(), nullptr, effort_for(dtype, kernels::Level::thorough), bytes.data(),
               values.size());
  report(set, name + "/thorough", bytes);
}

void run_row_codec(const kernels::KernelSet& set, const std::string& name,
                   const kernels::RowFormat& format, std::vector<float> values,
                   const std::vector<float>& importance) {
  for (float& value : values) value = std::clamp(value, -1e6F, 1e6F);
  const std::size_t rows = values.size() / format.columns;
  std::vector<float> scales(rows * (1 + format.blocks_per_row()));
  const kernels::RowScales both{scales.data(), scales.data() + rows};
  std::vector<std::byte> codes(rows * format.bytes_per_row());
  kernels::RowCodec codec(format, set);
  const Loss loss = codec.encode(values, importance.data(), both, codes.data()).value_or(Loss{});
  report(set, name + "/scales", scales);
  report(set, name + "/encode", codes);
  report(set, name + "/loss", std::vector{loss.squared_signal, loss.squared_error, loss.max_error});
  codec.decode(codes.data(), both, values);
  report(set, name + "/decode", values);
}

void run_row_codecs(const kernels::KernelSet& set, const std::vector<float>& values,
                    const std::vector<float>& importance) {
  using enum kernels::RowKind;
  const std::map<std::string, kernels::RowFormat> formats{
      {"int8", {int8, 256}},
      {"int8_convrot", {int8, 256, 256}},
      {"w4a4", {int4, 256, 64}},
      {"w3a8", {grouped, 256, 16, 3, 16, kernels::usual_codebook_of_8}},
      {"w4a8", {grouped, 256, 256, 4, 16, kernels::usual_codebook_of_16}},
      {"w5a8", {grouped, 256, 256, 5}},
      {"w6a8", {grouped, 256, 256, 6, 32}},
      {"nvfp4", {.kind = nvfp4, .columns = 256, .tensor_scale = 0.003F}},
      {"mxfp8", {mxfp8, 256}}};
  for (const auto& [name, format] : formats) run_row_codec(set, name, format, values, importance);
}

}  // namespace

int main() {
  std::vector<float> values;
  for (std::array<float, 256> block{}; std::fread(&block, sizeof block, 1, stdin) == 1;) {
    values.insert(values.end(), block.begin(), block.end());
  }
  std::vector<float> importance(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    importance[i] = std::ldexp(0.7F, -static_cast<int>(i * i % 13));
  }
  for (const kernels::KernelSet& set : kernels::available_kernels()) {
    for (const auto& [dtype, codec] : set.codecs) {
      if (codec.encode != nullptr) {
        run_codec(set, dtype, values, importance);
      } else {
        run_decoder(set, dtype);
      }
    }
    run_row_codecs(set, values, importance);
    report(set, "peak", std::vector{set.peak(values.data(), values.size())});
  }
}
