#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "core/byte_source.h"

struct evp_md_ctx_st;

namespace weightcast::hub {

/// One of the hashes by which the Hub names contents.
class Digest {
 public:
  /// Of a file in LFS: SHA-256.
  static Digest lfs();

  /// Of a file in git, whose ids have 40 digits or, in newer repositories, 64.
  static Digest git_blob(std::uint64_t size, std::size_t digits = 40);

  Digest& add(std::string_view bytes);

  /// `on_read` hears of each piece.
  Digest& add(const ByteSource& bytes, const std::function<void(std::uint64_t)>& on_read);

  /// In hexadecimal.
  std::string finish();

 private:
  explicit Digest(bool is_sha256);

  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> state_;
};

std::string base64(std::string_view bytes);

}  // namespace weightcast::hub
