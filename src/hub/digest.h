#pragma once

// The hashes by which the Hub identifies files, and Base64 for uploads.

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "core/byte_source.h"

struct evp_md_ctx_st;

namespace weightcast::hub {

/// A hash that is computed piece by piece.
class Digest {
 public:
  /// Starts the hash of a file in LFS: SHA-256.
  static Digest lfs();

  /// Starts the hash of a file in git, whose ids have 40 digits or, in newer repositories, 64.
  static Digest git_blob(std::uint64_t size, std::size_t digits = 40);

  Digest& add(std::string_view bytes);

  /// Adds all of `bytes`, and calls `on_read` with the length of each piece.
  Digest& add(const ByteSource& bytes, const std::function<void(std::uint64_t)>& on_read);

  /// In hexadecimal.
  std::string finish();

 private:
  explicit Digest(bool is_sha256);

  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> state_;
};

}  // namespace weightcast::hub
