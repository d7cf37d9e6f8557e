// `weightcast pull` and `push`: whole files from and to the Hub, and reports of what was sent.

#include "commands/option_table.h"
#include "commands/reports/text.h"
#include "commands/verb_table.h"
#include "core/fail.h"
#include "core/text/text.h"

namespace weightcast::commands {
namespace {

/// "3 files, 1.2 GiB", counting only the files whose `transferred` has the given value.
std::string tally_text(const std::vector<HubFile>& files, bool transferred) {
  std::uint64_t count = 0;
  std::uint64_t bytes = 0;
  for (const HubFile& file : files) {
    if (file.transferred != transferred) continue;
    ++count;
    bytes += file.bytes;
  }
  return counted(count, "file") + ", " + size_text(bytes);
}

std::string rehearsal_text(const Pushed& pushed) {
  Table table("<><");
  for (const HubFile& file : pushed.files) {
    table.add({file.transferred ? "upload" : "already there", size_text(file.bytes), file.path});
  }
  for (const std::string& path : pushed.deleted) table.add({"delete", "", path});
  return table.text() +
         fmt::format("\nwould upload {} to {}\n", tally_text(pushed.files, true), pushed.url);
}

std::string pushed_text(const Pushed& pushed) {
  if (pushed.commit.empty()) return fmt::format("{} has these files already\n", pushed.url);
  Table table("<<");
  table.add({"uploaded", tally_text(pushed.files, true)});
  table.add({"unchanged", tally_text(pushed.files, false)});
  table.add({"commit", pushed.url + "/commit/" + pushed.commit});
  return table.text();
}

struct PullRequest final : Request {
  std::string repository;
  PullOptions options;

  void describe(Fields& fields) override {
    fields.option({"repository", "REPO"},
                  "owner/name[@revision], hf://owner/name[@revision][/path] or a URL", repository);
    describe_pull(fields, options);
    fields.examples = {"pull google/flan-t5-small --model-only",
                       "pull hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx --to minilm"};
    describe_downloading(fields, options.hub);
  }

  Outcome run(const Job& job) override try {
    const Pulled pulled = pull(repository, options, job);
    job.tell(pulled.notes);
    if (job.wants_json) return {to_json(pulled)};
    if (!job.is_quiet) {
      job.note(fmt::format("fetched {}; already there: {}", tally_text(pulled.files, true),
                           tally_text(pulled.files, false)));
    }
    // Standard output gets only the path, so that a script can capture it.
    return {path_label(pulled.path) + "\n"};
  } catch (const Cancelled&) {
    if (!job.is_typed) throw;
    fail<Error>("interrupted; the same command goes on from here");
  }
};

struct PushRequest final : Request {
  std::filesystem::path path;
  std::string repository;
  PushOptions options;
  CardOptions card;
  bool no_card = false;

  void describe(Fields& fields) override {
    fields.option({"path", "PATH"}, "A file or a folder", path);
    fields.option({"repository", "REPO"},
                  "A name in your account, owner/name[@branch], or an hf:// address", repository);
    describe_push(fields, options);
    fields.examples = {
        "push out/ my-lora --base-model black-forest-labs/FLUX.1-dev --prompt 'sks dog'",
        "push flux-Q4_K_M.gguf flux-gguf --private --dry-run"};
    fields.group("Model card");
    describe_card(fields, card);
    fields.option("--no-card", "Make no card, and send a README.md as it is", no_card);
    describe_hub(fields, options.hub);
    fields.only(Field::Reach::keys, [&] { describe_downloading(fields, options.hub); });
  }

  Outcome run(const Job& job) override try {
    options.card = no_card ? std::nullopt : std::optional(card);
    const Pushed pushed = push(path, repository, options, job);
    job.tell(pushed.notes);
    if (!pushed.left_out.empty()) job.note("left out " + quote_some(pushed.left_out));
    if (options.dry_run) return {job.wants_json ? to_json(pushed) : rehearsal_text(pushed)};
    return {.report = job.wants_json ? to_json(pushed) : job.unless_quiet(pushed_text(pushed)),
            .has_delivered = !pushed.commit.empty()};
  } catch (const Cancelled&) {
    if (!job.is_typed) throw;
    fail<Error>("interrupted; the same command skips the files that have arrived");
  }
};

}  // namespace

std::unique_ptr<Request> pull_request() { return std::make_unique<PullRequest>(); }
std::unique_ptr<Request> push_request() { return std::make_unique<PushRequest>(); }

}  // namespace weightcast::commands
