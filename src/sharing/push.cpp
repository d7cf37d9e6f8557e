// `push`: gathers the files, adds the card, checks for private data, then uploads and commits.

#include <algorithm>
#include <map>

#include "hub/upload/upload.h"
#include "io/disk.h"
#include "io/input.h"
#include "io/output/file_swap.h"
#include "open/open_remote.h"
#include "sharing/card_facts.h"
#include "sharing/hub_rivals.h"
#include "sharing/path_filter.h"
#include "sharing/push_files.h"
#include "sharing/push_review.h"
#include "weightcast/hub.h"

namespace weightcast {
namespace fs = std::filesystem;
namespace {

class Pusher {
 public:
  Pusher(const fs::path& source, const hub::Address& address, const PushOptions& options,
         const Context& context)
      : source_(source), repository_(address, options.hub), options_(options), context_(context) {}

  Pushed run() {
    gather();
    const hub::Settings& settings = repository_.settings();
    is_online_ = !options_.dry_run || !(settings.offline || settings.token.empty());
    if (is_online_) {
      find_owner();
    } else {
      result_.notes.add("offline or without a token, the Hub was not asked what it has already");
    }
    hub::Address& address = repository_.address;
    if (address.owner.empty()) address.owner = "YOUR_NAME";
    located(address.root(), [&] { add_card(); });
    review_before_push(to_review_, options_.not_secret, context_);
    located(address.root(), [&] { options_.dry_run ? rehearse() : send(); });

    result_.repository = address.id();
    result_.url = repository_.page_url();
    for (const hub::Upload& upload : uploads_) {
      if (upload.is_ignored) {
        result_.left_out.push_back(upload.path);
      } else {
        result_.files.push_back({upload.path, upload.bytes->size(), upload.must_go()});
      }
    }
    return std::move(result_);
  }

 private:
  void gather() {
    if (!io::exists(source_)) fail<IoError>("there is no {} to upload", path_label(source_));
    const std::string& place = repository_.address.path;
    if (!io::is_folder(source_)) {
      // A path with the file's extension is its new name, and any other is a folder.
      const bool is_renamed = !place.empty() && source_.has_extension() &&
                              path_from_text(place).extension() == source_.extension();
      const std::string name = path_text(source_.filename());
      add(source_, name, is_renamed ? place : placed(name));
      return;
    }
    io::require_no_files_missing(source_);
    for (const std::string& path : files_to_push(source_, options_, result_, context_)) {
      add(source_ / path_from_text(path), path, placed(path));
    }
  }

  std::string placed(const std::string& path) const {
    const std::string& place = repository_.address.path;
    return place.empty() ? path : place + "/" + path;
  }

  /// `name` is the file's path in the folder, and `path` that in the repository.
  void add(const fs::path& file, const std::string& name, const std::string& path) {
    if (!is_utf8(path) || !hub::stays_inside(path)) {
      fail<UsageError>("the Hub takes no file named {}; rename or --exclude it", quote(path));
    }
    uploads_.push_back({path, io::lazy_file(file)});
    to_review_.push_back({name, uploads_.back().bytes, file});
    states_.emplace(file, io::state_of(file));
  }

  void find_owner() {
    if (repository_.settings().offline) {
      fail<HubError>("push needs the network, and offline mode is on");
    }
    if (repository_.settings().token.empty()) {
      fail<UsageError>("push needs a token that may write; {}",
                       repository_.settings().how_to_log_in);
    }
    std::string& owner = repository_.address.owner;
    if (owner.empty()) owner = hub::account_name(repository_, context_);
  }

  /// A card describes a whole repository, so a push to a path inside one makes no card.
  bool wants_card() const {
    return options_.card && repository_.address.kind == "model" &&
           repository_.address.path.empty() &&
           !PathFilter({}, options_.exclude).excludes(card_name);
  }

  /// The card is the folder's README.md or else the repository's, so that neither loses its text.
  void add_card() {
    const auto own = std::ranges::find(uploads_, card_name, &hub::Upload::path);
    if (own != uploads_.end()) card_ = io::read_text(*own->bytes, card_name);
    if (!wants_card()) return;
    const std::optional<CardFacts> facts = gather_facts();
    if (!facts) return;
    std::optional<std::string> old = card_;
    if (!old && std::ranges::count(result_.left_out, card_name) > 0) {
      old = io::read_text(source_ / card_name);
    }
    if (!old && is_online_) old = hub::read_text(repository_, std::string(card_name), context_);
    card_ = located(card_name, [&] {
      return card_text(*facts, *options_.card, old.value_or(""), result_.notes, context_);
    });
    if (own != uploads_.end()) uploads_.erase(own);
    std::erase(result_.left_out, card_name);
    std::erase_if(to_review_, [](const FileToReview& file) { return file.name == card_name; });
    uploads_.push_back({std::string(card_name), memory_source(*card_)});
    to_review_.push_back({std::string(card_name), uploads_.back().bytes});
  }

  /// Files that weightcast cannot read may still be pushed.
  std::optional<CardFacts> gather_facts() {
    const CardOptions given = options_.card.value_or(CardOptions());
    CardFacts facts;
    try {
      facts = facts_about(source_, context_, result_.left_out);
    } catch (const Cancelled&) {
      throw;
    } catch (const Error& error) {
      result_.notes.add(fmt::format("the card says nothing of the weights: {}", error.what()));
      if (given.base_model.empty() && given.prompt.empty() && given.license.empty()) return {};
    }
    facts.repository = repository_.address.id();
    facts.title = repository_.address.name;
    if (is_online_) facts.license_of = [this](const std::string& base) { return license_of(base); };
    return facts;
  }

  std::string license_of(const std::string& model) {
    const std::string url = repository_.settings().endpoint + "/api/models/" + model;
    try {
      const Json description = repository_.json_of(repository_.client.send_once({url}, context_));
      return hub::text_at(description.value("cardData", Json()), "license");
    } catch (const HubError&) {
      return "";
    }
  }

  void rehearse() {
    if (!is_online_) return;
    if (card_) hub::check_card(repository_, *card_, context_);
    if (hub::look_up(repository_, repository_.api_url("revision"), context_)) compare();
  }

  void compare() {
    hub::compare(repository_, uploads_, context_);
    result_.deleted = stale_in_repository(repository_, uploads_, options_.rivals, context_);
    if (result_.deleted.empty()) return;
    result_.notes.add(fmt::format("{} the old weights {}, which stay in the history",
                                  options_.dry_run ? "would delete" : "deleted",
                                  quote_some(result_.deleted)));
  }

  void send() {
    if (card_) hub::check_card(repository_, *card_, context_);
    hub::create(repository_, options_.is_private, context_);
    compare();
    if (std::ranges::none_of(uploads_, &hub::Upload::must_go) && result_.deleted.empty()) return;
    hub::send_contents(repository_, uploads_, context_);
    for (const auto& [file, state] : states_) {
      if (io::state_of(file) != state) {
        fail<IoError>("{} changed during the upload, so nothing was committed", path_label(file));
      }
    }
    const std::string message =
        options_.message.empty() ? "Upload with weightcast" : options_.message;
    result_.commit = hub::commit(repository_, uploads_, result_.deleted, message, context_);
  }

  const fs::path& source_;
  hub::Repository repository_;
  const PushOptions& options_;
  const Context& context_;
  bool is_online_ = true;
  std::vector<hub::Upload> uploads_;
  std::vector<FileToReview> to_review_;
  std::map<fs::path, std::optional<io::FileState>> states_;
  std::optional<std::string> card_;
  Pushed result_;
};

}  // namespace

Pushed push(const fs::path& path, std::string_view address, const PushOptions& options,
            const Context& context) {
  require_local(path, "push");
  if (!options.rivals.empty() && options.rivals != "delete" && options.rivals != "keep") {
    fail_choice(options.rivals, {"delete", "keep"}, "--rivals is delete or keep, not {}",
                quote(options.rivals));
  }
  return Pusher(path, hub::parse_address(address, options.hub.revision), options, context).run();
}

}  // namespace weightcast
