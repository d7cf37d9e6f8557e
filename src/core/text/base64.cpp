#include "core/text/base64.h"

#include <openssl/evp.h>

#include "core/chunks.h"
#include "core/fail.h"

namespace weightcast {
namespace {

/// OpenSSL's two block coders have one signature.
template <typename Code>
int run(Code code, std::string_view in, std::string& out) {
  return code(reinterpret_cast<unsigned char*>(out.data()),
              reinterpret_cast<const unsigned char*>(in.data()), static_cast<int>(in.size()));
}

}  // namespace

std::string to_base64(std::string_view bytes) {
  std::string text;
  // OpenSSL counts in int, and pads nothing as long as the pieces are multiples of three.
  for (const Range range : cut(bytes.size(), 3 * default_chunk)) {
    std::string piece((range.count + 2) / 3 * 4, '\0');
    run(EVP_EncodeBlock, bytes.substr(range.first, range.count), piece);
    text += piece;
  }
  return text;
}

std::string from_base64(std::string_view text) {
  std::string bytes(text.size(), '\0');
  const int length = run(EVP_DecodeBlock, text, bytes);
  const int padding = text.ends_with("==") ? 2 : text.ends_with('=') ? 1 : 0;
  if (length < padding) fail<FormatError>("it is not Base64");
  bytes.resize(static_cast<std::size_t>(length - padding));
  return bytes;
}

}  // namespace weightcast
