// Uploading large files to Git LFS. A batch request gives each object signed links: one for the
// whole file, or one for each part.

#include <map>

#include "core/chunks.h"
#include "core/text/text.h"
#include "hub/transfers.h"
#include "hub/upload/upload.h"

namespace weightcast::hub {
namespace {

constexpr std::string_view lfs_json = "application/vnd.git-lfs+json";
constexpr std::uint64_t objects_per_request = 256;
constexpr int most_renewals = 2;

/// Storage refused a link, most likely because it has expired.
struct LinkRefused : HubError {
  using HubError::HubError;
};

Json object_of(const Upload& upload) {
  return {{"oid", upload.hash}, {"size", upload.bytes->size()}};
}

/// Asks LFS for each object's upload actions, by hash. They are null for an object that it has.
std::map<std::string, Json> ask_for_actions(Repository& repository,
                                            std::span<const Upload* const> uploads,
                                            const Context& context) {
  std::map<std::string, Json> actions;
  for (const Range batch : cut(uploads.size(), objects_per_request)) {
    Json question{{"operation", "upload"},
                  {"transfers", Json::array({"basic", "multipart"})},
                  {"hash_algo", "sha256"},
                  {"ref", {{"name", repository.revision()}}}};
    for (const Upload* upload : uploads.subspan(batch.first, batch.count)) {
      question["objects"].push_back(object_of(*upload));
    }
    const Json reply = repository.ask(
        json_request(repository.page_url() + ".git/info/lfs/objects/batch", question, lfs_json),
        context);
    for (const Json& object : reply.at("objects")) actions[object.at("oid")] = object;
  }
  for (const Upload* upload : uploads) {
    Json& object = actions[upload->hash];
    if (!object.is_object() || object.contains("error")) {
      fail<HubError>("LFS will not take {}: {}", quote(upload->path),
                     repository.client.redacted(text_at(object["error"], "message")));
    }
    object = Json(object["actions"]);
  }
  return actions;
}

class Sender {
 public:
  Sender(Repository& repository, const Upload& upload, Meter& meter)
      : repository_(repository), upload_(upload), meter_(meter) {}

  void send(Json actions) {
    const Upload* upload = &upload_;
    for (int renewals = 0; actions.contains("upload"); ++renewals) {
      try {
        follow(actions);
        return;
      } catch (const LinkRefused&) {
        if (renewals == most_renewals) throw;
      }
      actions = ask_for_actions(repository_, {&upload, 1}, context()).at(upload_.hash);
    }
  }

 private:
  static const Context& context() { return io::AmbientContext::get(); }

  std::string link_in(const Json& action) const {
    return repository_.client.on_endpoint(action.at("href"));
  }

  Response send_to_storage(Request request) const {
    request.with_token = false;
    Response response = repository_.client.send(request, context());
    try {
      if (!response.ok()) repository_.refuse(response);
    } catch (const HubError& error) {
      if (response.status == 403) throw LinkRefused(error.what());
      throw;
    }
    return response;
  }

  Response put(const std::string& url, Range range) const {
    return send_to_storage({.url = url,
                            .method = "PUT",
                            .body = slice(upload_.bytes, range.first, range.count),
                            .on_sent = [this](std::uint64_t bytes) { meter_.add(bytes); }});
  }

  /// The action's "header" is no HTTP header: it has the length of a part, and a link for each.
  void put_in_parts(const Json& action) const {
    const Json& header = action.at("header");
    const Json& length = header.at("chunk_size");
    const std::uint64_t part_bytes =
        length.is_string() ? std::strtoull(length.get<std::string>().c_str(), nullptr, 10)
                           : length.get<std::uint64_t>();
    std::map<std::uint64_t, std::string> numbered;
    for (const auto& [key, link] : header.items()) {
      if (const std::uint64_t number = std::strtoull(key.c_str(), nullptr, 10)) {
        numbered[number] = link;
      }
    }
    const std::uint64_t size = upload_.bytes->size();
    if (part_bytes == 0 || numbered.size() != (size - 1) / part_bytes + 1) {
      fail<HubError>("LFS gives {} for parts of {} bytes, which do not make {}",
                     counted(numbered.size(), "link"), part_bytes, size);
    }
    const std::vector<std::pair<std::uint64_t, std::string>> links(numbered.begin(),
                                                                   numbered.end());
    const std::vector<Range> ranges = cut(size, part_bytes);
    std::vector<Json> receipts(links.size());
    run_parts(links.size(), [&](std::size_t i) {
      const std::string etag = put(links[i].second, ranges[i]).header("etag");
      if (etag.empty()) fail<HubError>("storage gave no ETag for part {}", i + 1);
      receipts[i] = {{"partNumber", i + 1}, {"etag", etag}};
    });
    send_to_storage(
        json_request(link_in(action), {{"oid", upload_.hash}, {"parts", receipts}}, lfs_json));
  }

  void follow(const Json& actions) const {
    const Json& action = actions.at("upload");
    if (action.contains("header") && action["header"].contains("chunk_size")) {
      put_in_parts(action);
    } else {
      put(link_in(action), {0, upload_.bytes->size()});
    }
    if (!actions.contains("verify")) return;
    const Response response = repository_.client.send(
        json_request(link_in(actions["verify"]), object_of(upload_)), context());
    if (!response.ok()) repository_.refuse(response);
  }

  Repository& repository_;
  const Upload& upload_;
  Meter& meter_;
};

}  // namespace

void send_contents(Repository& repository, std::span<const Upload> uploads,
                   const Context& context) {
  std::set<std::string> hashes;
  std::vector<const Upload*> objects;
  for (const Upload& upload : uploads) {
    if (upload.must_go() && upload.is_lfs && hashes.insert(upload.hash).second) {
      objects.push_back(&upload);
    }
  }
  const auto actions = understood([&] { return ask_for_actions(repository, objects, context); });
  std::erase_if(objects, [&](const Upload* each) { return actions.at(each->hash).is_null(); });
  std::uint64_t total = 0;
  for (const Upload* upload : objects) total += upload->bytes->size();
  const auto send = [&](std::size_t i, Worker& worker) {
    const Upload& upload = *objects[i];
    Meter meter(worker, upload.bytes->size());
    located(printable(upload.path), [&] {
      understood([&] { Sender(repository, upload, meter).send(actions.at(upload.hash)); });
    });
  };
  run_transfers({"uploading", objects.size(), total, send}, context);
}

}  // namespace weightcast::hub
