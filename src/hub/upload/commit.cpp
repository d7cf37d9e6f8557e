// Finding out which files differ from the repository's, and committing them.

#include <algorithm>
#include <map>

#include "core/chunks.h"
#include "core/text/base64.h"
#include "core/text/text.h"
#include "hub/digest.h"
#include "hub/snapshot.h"
#include "hub/upload/upload.h"
#include "io/system.h"

namespace weightcast::hub {
namespace {

constexpr std::uint64_t files_per_request = 256;
constexpr std::uint64_t sample_bytes = 512;
constexpr int stale_parent = 412;

std::string contents_of(const Upload& upload) {
  return upload.bytes->read_string(0, upload.bytes->size());
}

/// Asks the Hub how each file is to be uploaded, and returns its answers by path.
std::map<std::string, Json> preupload(Repository& repository, std::span<const Upload> uploads,
                                      const Context& context) {
  const auto ignore_file = std::ranges::find(uploads, ".gitignore", &Upload::path);
  std::map<std::string, Json> answers;
  for (const Range batch : cut(uploads.size(), files_per_request)) {
    Json question;
    if (ignore_file != uploads.end()) question["gitIgnore"] = contents_of(*ignore_file);
    for (const Upload& upload : uploads.subspan(batch.first, batch.count)) {
      const std::uint64_t size = upload.bytes->size();
      question["files"].push_back(
          {{"path", upload.path},
           {"size", size},
           {"sample", to_base64(upload.bytes->read_string(0, std::min(size, sample_bytes)))}});
    }
    const Json reply =
        repository.ask(json_request(repository.api_url("preupload"), question), context);
    understood([&] {
      for (const Json& answer : reply.at("files")) answers[answer.at("path")] = answer;
    });
  }
  return answers;
}

Request commit_request(const Repository& repository, std::span<const Upload> uploads,
                       std::span<const std::string> deletions, const std::string& message,
                       const std::string& parent) {
  std::string lines;
  const auto add = [&](const char* key, const Json& value) {
    lines += dump_json({{"key", key}, {"value", value}}) + "\n";
  };
  add("header", {{"summary", message}, {"description", ""}, {"parentCommit", parent}});
  for (const Upload& upload : uploads) {
    if (!upload.must_go()) continue;
    if (upload.is_lfs) {
      add("lfsFile", {{"path", upload.path},
                      {"algo", "sha256"},
                      {"oid", upload.hash},
                      {"size", upload.bytes->size()}});
    } else {
      add("file", {{"path", upload.path},
                   {"encoding", "base64"},
                   {"content", to_base64(contents_of(upload))}});
    }
  }
  for (const std::string& path : deletions) add("deletedFile", {{"path", path}});
  return {.url = repository.api_url("commit"),
          .method = "POST",
          .headers = {"Content-Type: application/x-ndjson"},
          .body = memory_source(lines)};
}

}  // namespace

void compare(Repository& repository, std::span<Upload> uploads, const Context& context) {
  std::map<std::string, Json> answers = preupload(repository, uploads, context);
  std::uint64_t total = 0;
  for (Upload& upload : uploads) {
    Json& answer = answers[upload.path];
    const std::string mode = text_at(answer, "uploadMode");
    if (mode != "lfs" && mode != "regular") {
      fail<HubError>("the Hub does not say how to upload {}", quote(upload.path));
    }
    upload.is_ignored = answer["shouldIgnore"] == true;
    // Storage refuses an empty object.
    upload.is_lfs = mode == "lfs" && upload.bytes->size() > 0;
    if (!upload.is_ignored) total += upload.bytes->size();
  }
  const auto hash = [&](std::size_t i, Worker& worker) {
    Upload& upload = uploads[i];
    if (upload.is_ignored) return;
    const std::string theirs = text_at(answers.at(upload.path), "oid");
    if (upload.hash.empty() || !upload.is_lfs) {
      Digest digest =
          upload.is_lfs ? Digest::lfs() : Digest::git_blob(upload.bytes->size(), theirs.size());
      upload.hash =
          digest.add(*upload.bytes, [&](std::uint64_t bytes) { worker.advance(bytes); }).finish();
    }
    upload.is_there = upload.hash == theirs;
  };
  io::run({"hashing", uploads.size(), total, hash}, context);
}

// A commit can land although its reply is lost. So each try names its parent, which lets at most
// one of them land, and before another the Hub is asked whether one has.
std::string commit(Repository& repository, std::vector<Upload> uploads,
                   std::vector<std::string> deletions, const std::string& message,
                   const Context& context) {
  std::string parent = head_of(repository, context);
  for (Backoff backoff(repository.settings());;) {
    try {
      const Response response = repository.client.send_once(
          commit_request(repository, uploads, deletions, message, parent), context);
      if (response.status == stale_parent) throw Transient("the branch moved during the commit");
      return printable(text_at(repository.json_of(response), "commitOid"));
    } catch (const Transient& failure) {
      backoff.wait_after(failure, context);
    }
    if (std::string head = head_of(repository, context); head != parent) {
      compare(repository, uploads, context);
      if (!deletions.empty()) {
        const Listing present = list_head(repository, context);
        std::erase_if(deletions, [&](const std::string& path) { return !present.contains(path); });
      }
      if (std::ranges::none_of(uploads, &Upload::must_go) && deletions.empty()) return head;
      send_contents(repository, uploads, context);
      parent = head;
    }
  }
}

}  // namespace weightcast::hub
