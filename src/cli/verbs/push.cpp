// `weightcast push`: uploads a file or a folder to the Hub, and reports what was sent.

#include "cli/commands.h"
#include "cli/table.h"
#include "cli/verbs/hub_text.h"
#include "commands/option_table.h"
#include "core/fail.h"
#include "core/text/text.h"

namespace weightcast::cli {
namespace {

std::string rehearsal_text(const Pushed& pushed) {
  Table table("<><");
  for (const HubFile& file : pushed.files) {
    table.add({file.transferred ? "upload" : "already there", size_text(file.bytes), file.path});
  }
  for (const std::string& path : pushed.deleted) table.add({"delete", "", path});
  return table.text() +
         fmt::format("\nwould upload {} to {}\n", tally_text(pushed.files, true), pushed.url);
}

std::string summary_text(const Pushed& pushed) {
  if (pushed.commit.empty()) return fmt::format("{} has these files already\n", pushed.url);
  Table table("<<");
  table.add({"uploaded", tally_text(pushed.files, true)});
  table.add({"unchanged", tally_text(pushed.files, false)});
  table.add({"commit", pushed.url + "/commit/" + pushed.commit});
  return table.text();
}

class Push final : public Command {
 public:
  void describe(Parser& parser) override {
    parser.argument("PATH", "A file or a folder", path_);
    parser.argument("REPO", "A name in your account, owner/name[@branch], or an hf:// address",
                    address_);
    describe_push(parser, options_);
    parser.examples(
        {"push out/ my-lora --base-model black-forest-labs/FLUX.1-dev --prompt 'sks dog'",
         "push flux-Q4_K_M.gguf flux-gguf --private --dry-run"});
    describe_common(parser);
    parser.group("Model card");
    describe_card(parser, card_);
    parser.flag("--no-card", "Make no card, and send a README.md as it is", no_card_);
    describe_hub(parser, options_.hub);
  }

  ExitStatus run(Console& console) override {
    options_.card = no_card_ ? std::nullopt : std::optional(card_);
    const Pushed pushed = send(console);
    for (const std::string& note : pushed.notes) console.note(note);
    if (!pushed.left_out.empty()) console.note("left out " + quote_some(pushed.left_out));
    if (json_) {
      console.print_line(to_json(pushed));
    } else if (options_.dry_run) {
      console.print(rehearsal_text(pushed));
    } else if (!quiet_) {
      console.print(summary_text(pushed));
    }
    return done;
  }

 private:
  Pushed send(Console& console) const try {
    return push(path_from_text(path_), address_, options_, context_for(console));
  } catch (const Cancelled&) {
    fail<Error>("interrupted; the same command skips the files that have arrived");
  }

  std::string path_;
  std::string address_;
  PushOptions options_;
  CardOptions card_;
  bool no_card_ = false;
};

}  // namespace

std::unique_ptr<Command> push_command() { return std::make_unique<Push>(); }

}  // namespace weightcast::cli
