#include "hub/remote_folder.h"

#include <atomic>
#include <set>
#include <utility>

#include "core/once.h"
#include "core/text/text.h"
#include "hub/cache.h"
#include "hub/download.h"
#include "hub/header_window.h"
#include "hub/stream.h"
#include "io/input.h"
#include "io/system.h"

namespace weightcast::hub {
namespace fs = std::filesystem;

/// What the folder and its files share.
class RemoteFolder::Reader {
 public:
  struct Entry {
    Entry(Reader& reader, const RemoteFile& file)
        : fetcher(*reader.repository, reader.snapshot.commit, file) {
      if (reader.repository->settings().force_download) return;
      if (const auto path = reader.cache.find(file)) copy = io::lazy_file(*path);
    }

    Fetcher fetcher;
    /// What the cache held when the file was opened.
    SharedBytes copy;
    HeaderWindow window;
    Once<SharedBytes> downloaded;
    std::atomic<std::uint64_t> read_on_opening = 0;
  };

  Reader(std::shared_ptr<Repository> source, Snapshot state)
      : repository(std::move(source)),
        snapshot(std::move(state)),
        cache(*repository, snapshot.commit) {}

  void read(Entry& entry, std::uint64_t offset, std::span<std::byte> out) {
    const Context& context = io::AmbientContext::get();
    const RemoteFile& file = entry.fetcher.file();
    if (snapshot.is_offline && !entry.copy) {
      fail<HubError>("{} is not in the cache, and the Hub is out of reach or offline mode is on",
                     quote(file.path));
    }
    if (access == Access::download) {
      entry.downloaded.get([&] { return download_once(entry, context); })->read(offset, out);
      return;
    }
    if (access == Access::headers) entry.read_on_opening += out.size();
    if (entry.copy) {
      entry.copy->read(offset, out);
    } else if (access == Access::headers) {
      entry.window.read(entry.fetcher, offset, out, context);
    } else {
      located(printable(file.path), [&] { stream_.read(entry.fetcher, offset, out, context); });
    }
  }

  std::shared_ptr<Repository> repository;
  Snapshot snapshot;
  Cache cache;
  std::atomic<Access> access = Access::headers;
  std::map<std::string, Entry> entries;

 private:
  /// One file at a time gets all the connections. After a failure, the threads that were waiting
  /// must not each go through the retries again.
  SharedBytes download_once(Entry& entry, const Context& context) {
    const std::scoped_lock lock(downloading_);
    if (!failure_.empty()) throw HubError(failure_);
    const RemoteFile& file = entry.fetcher.file();
    std::vector<RemoteFile> files{file};
    // Offline use will also need what opening read most of, such as a config or a graph.
    for (auto& [path, other] : entries) {
      if (2 * other.read_on_opening.exchange(0) > other.fetcher.file().size && &other != &entry) {
        files.push_back(other.fetcher.file());
      }
    }
    try {
      if (!snapshot.is_offline) {
        download(*repository, snapshot, files, cache, context);
        if (!std::exchange(is_remembered_, true)) cache.remember(snapshot.files, context);
      }
    } catch (const IoError& error) {
      failure_ = error.what();
      throw;
    }
    return io::open_file(cache.find(file).value_or(cache.snapshot() / path_from_text(file.path)));
  }

  std::mutex downloading_;
  std::string failure_;
  bool is_remembered_ = false;
  Stream stream_;
};

class RemoteFolder::File final : public ByteSource {
 public:
  File(std::shared_ptr<Reader> reader, Reader::Entry& entry)
      : reader_(std::move(reader)), entry_(entry) {}

  std::uint64_t size() const override { return entry_.fetcher.file().size; }
  bool is_remote() const override { return !entry_.copy && reader_->access == Access::headers; }

 private:
  void read_inside(std::uint64_t offset, std::span<std::byte> out) const override {
    reader_->read(entry_, offset, out);
  }

  std::shared_ptr<Reader> reader_;
  Reader::Entry& entry_;
};

RemoteFolder::RemoteFolder(std::shared_ptr<Repository> repository, Snapshot snapshot)
    : reader_(std::make_shared<Reader>(std::move(repository), std::move(snapshot))) {}

fs::path RemoteFolder::target() const {
  const Address& address = reader_->repository->address;
  return path_from_text(address.root() + (address.path.empty() ? "" : "/" + address.path));
}

void RemoteFolder::set_access(Access access) {
  reader_->access = access;
  for (auto& [path, entry] : reader_->entries) entry.window.clear();
}

std::vector<RemoteFile> RemoteFolder::opened() const {
  std::vector<RemoteFile> files;
  for (const auto& [path, entry] : reader_->entries) files.push_back(entry.fetcher.file());
  return files;
}

void RemoteFolder::check_cached_copies(const Context& context) const {
  std::vector<const Reader::Entry*> cached;
  std::uint64_t bytes = 0;
  for (const auto& [path, entry] : reader_->entries) {
    if (!entry.copy || entry.fetcher.file().hash.empty()) continue;
    cached.push_back(&entry);
    bytes += entry.copy->size();
  }
  const auto check = [&](std::size_t i, Worker& worker) {
    const RemoteFile& file = cached[i]->fetcher.file();
    const auto advance = [&](std::uint64_t count) { worker.advance(count); };
    if (file.digest().add(*cached[i]->copy, advance).finish() == file.hash) return;
    io::AmbientContext::get().warn("the cached copy of " + quote(file.path) +
                                   " does not match its hash; --force-download replaces it");
  };
  io::run({"checking hashes", cached.size(), bytes, check}, context);
}

std::string RemoteFolder::inner(const fs::path& path) const {
  std::string text;
  const fs::path root = path_from_text(reader_->repository->address.root());
  for (const fs::path& part : path.lexically_relative(root)) {
    if (!part.empty() && part != ".") text += (text.empty() ? "" : "/") + path_text(part);
  }
  return text;
}

bool RemoteFolder::is_file(const fs::path& path) const {
  return reader_->snapshot.files.contains(inner(path));
}

bool RemoteFolder::is_folder(const fs::path& path) const {
  const Listing& files = reader_->snapshot.files;
  const std::string prefix = inner(path) + "/";
  const auto first = files.lower_bound(prefix);
  return prefix == "/" || (first != files.end() && first->first.starts_with(prefix));
}

bool RemoteFolder::exists(const fs::path& path) const { return is_file(path) || is_folder(path); }

std::vector<std::string> RemoteFolder::list(const fs::path& folder) const {
  const Listing& files = reader_->snapshot.files;
  std::string prefix = inner(folder);
  if (!prefix.empty()) prefix += '/';
  std::set<std::string> names;
  for (auto file = files.lower_bound(prefix);
       file != files.end() && file->first.starts_with(prefix); ++file) {
    const std::string_view rest = std::string_view(file->first).substr(prefix.size());
    names.emplace(rest.substr(0, rest.find('/')));
  }
  return {names.begin(), names.end()};
}

SharedBytes RemoteFolder::open(const fs::path& path) const {
  const auto found = reader_->snapshot.files.find(inner(path));
  if (found == reader_->snapshot.files.end()) {
    fail<HubError>("{}: the {} has no such file or folder", path_label(path),
                   reader_->snapshot.is_offline ? "cached copy" : "repository");
  }
  const auto [entry, is_new] = reader_->entries.try_emplace(found->first, *reader_, found->second);
  return std::make_shared<File>(reader_, entry->second);
}

}  // namespace weightcast::hub
