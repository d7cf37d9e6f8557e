#pragma once

// Reading a model's weights from the Hub without storing them, for --no-cache.

#include <cstdint>
#include <future>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "hub/fetcher.h"
#include "io/output/staged_file.h"
#include "io/relay.h"

namespace weightcast::hub {

/// Keeps a fixed number of blocks in memory, and fetches ahead of readers who go in order. A file
/// that is read from its first block to its last is checked against its hash before the last is
/// handed out. A block that no longer fits waits in a temporary file, if only a first pass or
/// nothing has read it.
class Stream {
 public:
  Stream() = default;
  ~Stream() { relay_.cancel(); }
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;

  /// Many threads may read at once. The fetcher must outlive the stream.
  void read(const Fetcher& file, std::uint64_t offset, std::span<std::byte> out,
            const Context& context);

 private:
  /// A failure is kept as text, since each reader adds its own place to an error.
  struct Contents {
    std::string bytes;
    std::string failure{};
  };
  using Future = std::shared_future<Contents>;

  struct Block {
    const Fetcher* file;
    std::uint64_t index;
    Future contents;
    bool was_read = false;
    bool will_be_read_again = false;
  };

  struct Check {
    std::optional<Digest> digest;
    std::uint64_t next_block = 0;
    std::string failure;
  };

  std::list<Block>::iterator find(const Fetcher& file, std::uint64_t index);
  void set_aside(const Block& block);
  std::optional<std::string> take_back(const Fetcher& file, std::uint64_t index);
  Block& touch(const Fetcher& file, std::uint64_t index);
  Future request(const Fetcher& file, std::uint64_t index);
  const std::string& await(const Future& block, const Context& context);
  void check_through(const Fetcher& file, std::uint64_t index, const Context& context);

  io::Relay relay_;
  std::mutex aside_mutex_;
  /// A ring of blocks, made on first use, and which block each of its places holds.
  std::optional<io::StagedFile> aside_;
  std::vector<std::pair<const Fetcher*, std::uint64_t>> aside_blocks_;
  std::size_t next_aside_ = 0;
  std::mutex blocks_mutex_;
  std::list<Block> blocks_;  ///< The most recently used goes last.
  std::mutex checks_mutex_;
  std::map<const Fetcher*, Check> checks_;
};

}  // namespace weightcast::hub
