#include "hub/digest.h"

#include <openssl/evp.h>

#include <array>

#include "core/chunks.h"
#include "core/fail.h"

namespace weightcast::hub {
namespace {

void check(int status) {
  if (status != 1) fail<Error>("OpenSSL could not compute a hash");
}

}  // namespace

Digest::Digest(bool is_sha256) : state_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  check(state_ ? EVP_DigestInit_ex(state_.get(), is_sha256 ? EVP_sha256() : EVP_sha1(), nullptr)
               : 0);
}

Digest Digest::lfs() { return Digest(true); }

Digest Digest::git_blob(std::uint64_t size, std::size_t digits) {
  Digest digest(digits == 64);
  digest.add(fmt::format("blob {}{}", size, '\0'));
  return digest;
}

Digest& Digest::add(std::string_view bytes) {
  check(EVP_DigestUpdate(state_.get(), bytes.data(), bytes.size()));
  return *this;
}

Digest& Digest::add(const ByteSource& bytes, const std::function<void(std::uint64_t)>& on_read) {
  std::string buffer;
  for (const Range range : cut(bytes.size(), 4 * default_chunk)) {
    buffer.resize(range.count);
    bytes.read(range.first, std::as_writable_bytes(std::span(buffer)));
    add(buffer);
    on_read(range.count);
  }
  return *this;
}

std::string Digest::finish() {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned length = 0;
  check(EVP_DigestFinal_ex(state_.get(), digest.data(), &length));
  return fmt::format("{:02x}", fmt::join(std::span(digest).first(length), ""));
}

}  // namespace weightcast::hub
