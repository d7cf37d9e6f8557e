#include "io/zip/crc.h"

#include <zlib.h>

#include <cstring>

#ifdef __x86_64__
#include <wmmintrin.h>
#endif

namespace weightcast::io {
namespace {

std::uint32_t crc_by_zlib(std::uint32_t crc, std::span<const std::byte> bytes) {
  if (bytes.empty()) return crc;  // zlib takes a null pointer as a request to start over.
  return static_cast<std::uint32_t>(
      ::crc32_z(crc, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

#ifdef __x86_64__
constexpr std::size_t fold_bytes = 64;

/// zlib's tables are slower than reading a file. Carry-less products fold any number of 64-byte
/// blocks into one block with the same remainder, and only that one is left to zlib.
[[gnu::target("pclmul")]] std::uint32_t crc_by_folding(std::uint32_t crc,
                                                       std::span<const std::byte> blocks) {
  // x^(512 - 32) and x^(512 + 32) modulo the polynomial, with their bits reflected.
  const __m128i powers = _mm_set_epi64x(0x1C6E41596, 0x154442BD4);
  __m128i lanes[4];
  std::memcpy(lanes, blocks.data(), fold_bytes);
  lanes[0] ^= _mm_cvtsi32_si128(static_cast<int>(~crc));
  for (std::size_t at = fold_bytes; at < blocks.size();) {
#pragma GCC unroll 4
    for (__m128i& lane : lanes) {
      lane = _mm_clmulepi64_si128(lane, powers, 0x00) ^ _mm_clmulepi64_si128(lane, powers, 0x11) ^
             _mm_loadu_si128(reinterpret_cast<const __m128i*>(blocks.data() + at));
      at += sizeof lane;
    }
  }
  return crc_by_zlib(~0U, {reinterpret_cast<const std::byte*>(lanes), fold_bytes});
}
#endif

}  // namespace

std::uint32_t continue_crc(std::uint32_t crc, std::span<const std::byte> bytes) {
#ifdef __x86_64__
  if (bytes.size() >= fold_bytes && __builtin_cpu_supports("pclmul")) {
    const std::size_t whole = bytes.size() / fold_bytes * fold_bytes;
    return crc_by_zlib(crc_by_folding(crc, bytes.first(whole)), bytes.subspan(whole));
  }
#endif
  return crc_by_zlib(crc, bytes);
}

std::uint32_t join_crcs(std::uint32_t first, std::uint32_t second, std::uint64_t second_length) {
  return static_cast<std::uint32_t>(
      ::crc32_combine(first, second, static_cast<z_off_t>(second_length)));
}

}  // namespace weightcast::io
