// `weightcast card`: writes or updates a model's README.md.

#include "commands/option_table.h"
#include "commands/verb_table.h"
#include "core/text/text.h"

namespace weightcast::commands {
namespace {

struct CardRequest final : Request {
  std::filesystem::path path;
  CardOptions options;
  bool dry_run = false;

  void describe(Fields& fields) override {
    fields.option({"path", "PATH"}, "A model's folder, or a file to write README.md beside", path);
    describe_card(fields, options);
    fields.option("--dry-run", "Print the card and write nothing", dry_run);
    fields.examples = {"card out/ --base-model black-forest-labs/FLUX.1-dev --prompt 'sks dog'"};
  }

  Outcome run(const Job& job) override {
    const Card card = make_card(path, options, job);
    job.tell(card.notes);
    if (dry_run) return {job.wants_json ? to_json(card) : card.text};
    write(card);
    if (job.wants_json) return {.report = to_json(card), .has_delivered = true};
    return {.report = job.unless_quiet("wrote " + path_label(card.path) + "\n"),
            .has_delivered = true};
  }
};

}  // namespace

std::unique_ptr<Request> card_request() { return std::make_unique<CardRequest>(); }

}  // namespace weightcast::commands
