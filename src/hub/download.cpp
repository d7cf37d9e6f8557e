#include "hub/download.h"

#include "core/chunks.h"
#include "core/text/text.h"
#include "hub/cache.h"
#include "hub/fetcher.h"
#include "hub/partial.h"
#include "hub/transfers.h"
#include "io/input.h"
#include "io/output/hidden.h"
#include "io/output/lock.h"

namespace weightcast::hub {
namespace {

/// Gives a sink the bytes of a range.
using Source = std::function<void(Range, const Fetcher::Sink&)>;

Source source_of(const SharedBytes& copy) {
  return [copy](Range range, const Fetcher::Sink& sink) {
    for (const Range piece : cut(range.count, 4 * default_chunk)) {
      sink(range.first + piece.first, copy->read_string(range.first + piece.first, piece.count));
    }
  };
}

Source source_of(const Fetcher& fetcher) {
  return [&fetcher](Range range, const Fetcher::Sink& sink) {
    fetcher.fetch(range, sink, io::AmbientContext::get());
  };
}

void fill(Partial& partial, std::uint64_t size, const Source& source, Meter& meter) {
  const auto keep = [&](std::uint64_t offset, std::string_view bytes) {
    partial.write(offset, bytes);
    meter.add(bytes.size());
  };
  meter.add(partial.inherited_bytes());
  try {
    run_parts(partial.parts(), [&](std::size_t part) {
      source(partial.missing_from(part), keep);
      partial.hash_ahead();
    });
  } catch (const RangeIgnored&) {
    source({0, size}, keep);
  }
}

void transfer(const RemoteFile& file, const Source& source, const Store::Slot& slot, Meter& meter) {
  for (;;) {
    Partial partial(file, slot.scratch);
    fill(partial, file.size, source, meter);
    try {
      partial.publish(slot.target);
      return;
    } catch (const HubError&) {
      if (partial.inherited_bytes() == 0) throw;
      io::AmbientContext::get().warn("what an earlier run left of " + quote(file.path) +
                                     " was damaged; starting afresh");
    }
  }
}

class Downloader {
 public:
  Downloader(Repository& repository, const Snapshot& snapshot, const Store& store)
      : repository_(repository),
        snapshot_(snapshot),
        store_(store),
        cache_(repository, snapshot.commit) {}

  bool needs(const RemoteFile& file) const { return is_forced() || !store_.holds(file); }

  /// False if another process or thread got there first.
  bool bring(const RemoteFile& file, Meter& meter) const {
    const Context& context = io::AmbientContext::get();
    const Fetcher fetcher(repository_, snapshot_.commit, file);
    const auto copy = is_forced() ? std::nullopt : cache_.find(file);
    if (!copy && snapshot_.is_offline) {
      fail<HubError>("it is not in the cache, and the Hub is out of reach or offline mode is on");
    }
    if (file.hash.empty()) {
      fetcher.read({0, 1}, context);  // The refusal says why.
      fail<HubError>("the Hub hides its hash, so it could not be checked");
    }
    const Store::Slot slot = store_.slot_for(file);
    const io::FileLock lock(slot.lock, "waiting for another download of " + quote(file.path),
                            context);
    const bool is_needed = needs(file);
    if (is_needed && !(copy && take_copy(file, *copy, slot, meter))) {
      transfer(file, source_of(fetcher), slot, meter);
    }
    store_.record(file, is_needed);
    return is_needed;
  }

 private:
  bool is_forced() const { return repository_.settings().force_download; }

  /// False if the cache's copy is damaged, and the Hub can be asked instead.
  bool take_copy(const RemoteFile& file, const std::filesystem::path& copy, const Store::Slot& slot,
                 Meter& meter) const try {
    transfer(file, source_of(io::open_file(copy)), slot, meter);
    return true;
  } catch (const HubError&) {
    const std::string damage = fmt::format(
        "the cached copy {} does not match its hash; 'pull --force-download' replaces it",
        path_label(copy));
    if (snapshot_.is_offline) throw HubError(damage);
    io::AmbientContext::get().warn(damage);
    return false;
  }

  Repository& repository_;
  const Snapshot& snapshot_;
  const Store& store_;
  Cache cache_;
};

}  // namespace

std::vector<HubFile> download(Repository& repository, const Snapshot& snapshot,
                              std::span<const RemoteFile> files, const Store& store,
                              const Context& context) {
  io::sweep_tree(store.own_folder());
  discard_forgotten(store.own_folder());
  const Downloader downloader(repository, snapshot, store);
  std::vector<HubFile> results;
  std::vector<std::size_t> needed;
  std::uint64_t bytes = 0;
  for (const RemoteFile& file : files) {
    if (downloader.needs(file)) {
      needed.push_back(results.size());
      bytes += file.size;
    } else {
      store.record(file, false);
    }
    results.push_back({file.path, file.size});
  }
  const auto bring = [&](std::size_t task, Worker& worker) {
    const RemoteFile& file = files[needed[task]];
    Meter meter(worker, file.size);
    results[needed[task]].transferred =
        located(printable(file.path), [&] { return downloader.bring(file, meter); });
    meter.finish();
  };
  run_transfers({"downloading", needed.size(), bytes, bring}, context);
  return results;
}

}  // namespace weightcast::hub
