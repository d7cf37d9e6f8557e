#include "kernels/numbers.h"

#include <algorithm>
#include <array>

#include "core/byte_order.h"
#include "core/chunks.h"
#include "core/derived_tensors.h"
#include "core/fail.h"
#include "kernels/kernels.h"

namespace weightcast::kernels {
namespace {

template <typename Stored, typename T>
bool convert(const std::byte* in, std::span<T> out) {
  for (T& value : out) {
    value = static_cast<T>(load<Stored>(in));
    in += sizeof(Stored);
  }
  return true;
}

/// Decodes the types that C++ has too, and returns false for any other.
template <typename T>
bool decode_native(DType dtype, const std::byte* in, std::span<T> out) {
  switch (dtype) {
    case DType::BOOL:
    case DType::U8: return convert<std::uint8_t>(in, out);
    case DType::I8: return convert<std::int8_t>(in, out);
    case DType::U16: return convert<std::uint16_t>(in, out);
    case DType::I16: return convert<std::int16_t>(in, out);
    case DType::U32: return convert<std::uint32_t>(in, out);
    case DType::I32: return convert<std::int32_t>(in, out);
    case DType::U64: return convert<std::uint64_t>(in, out);
    case DType::I64: return convert<std::int64_t>(in, out);
    case DType::C64: return convert<float>(in, out);
    case DType::C128:
    case DType::F64: return convert<double>(in, out);
    default: return false;
  }
}

}  // namespace

bool needs_doubles(DType dtype) {
  const Kind kind = info(dtype).kind;
  return dtype == DType::F64 || kind == Kind::integer || kind == Kind::complex;
}

bool is_decodable(DType dtype) {
  return needs_doubles(dtype) || active_kernels().codec(dtype).decode != nullptr;
}

std::size_t numbers_per_element(DType dtype) { return info(dtype).kind == Kind::complex ? 2 : 1; }

void decode(DType dtype, const std::byte* in, std::span<float> out) {
  if (!decode_native(dtype, in, out)) {
    active_kernels().codec(dtype).decode(in, out.data(), out.size());
  }
}

void decode(DType dtype, const std::byte* in, std::span<double> out) {
  if (decode_native(dtype, in, out)) return;
  std::array<float, common_block> floats{};
  for (std::size_t done = 0; done < out.size(); done += floats.size()) {
    const std::span part = std::span(floats).first(std::min(floats.size(), out.size() - done));
    decode(dtype, in + byte_size(dtype, done), part);
    std::ranges::copy(part, out.subspan(done).begin());
  }
}

void read_floats(const Tensor& tensor, std::uint64_t first, std::span<float> out,
                 Workspace& workspace) {
  const Range range{first, out.size()};
  if (tensor.dtype() == DType::F32) {
    return tensor.read(range, std::as_writable_bytes(out), workspace);
  }
  const Scratch<std::byte> bytes(workspace, byte_size(tensor.dtype(), range.count));
  tensor.read(range, bytes.span(), workspace);
  decode(tensor.dtype(), bytes.data(), out);
}

void require_decodable(const Tensor& tensor) {
  require_readable(tensor);
  if (!is_decodable(tensor.dtype())) {
    fail<UnsupportedError>("weightcast copies {} but cannot decode it", name_of(tensor.dtype()));
  }
}

}  // namespace weightcast::kernels
