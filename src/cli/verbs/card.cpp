// `weightcast card`: writes or updates a model's README.md.

#include "cli/commands.h"
#include "commands/option_table.h"
#include "core/text/text.h"

namespace weightcast::cli {
namespace {

class WriteCard final : public Command {
 public:
  void describe(Parser& parser) override {
    parser.argument("PATH", "A model's folder, or a file to write README.md beside", path_);
    describe_card(parser, options_);
    parser.flag("--dry-run", "Print the card and write nothing", dry_run_);
    parser.examples({"card out/ --base-model black-forest-labs/FLUX.1-dev --prompt 'sks dog'"});
    describe_common(parser);
  }

  ExitStatus run(Console& console) override {
    const Card card = make_card(path_from_text(path_), options_, context_for(console));
    for (const std::string& note : card.notes) console.note(note);
    if (!dry_run_) write(card);
    if (json_) {
      console.print_line(to_json(card));
    } else if (dry_run_) {
      console.print(card.text);
    } else if (!quiet_) {
      console.print_line("wrote " + path_label(card.path));
    }
    return done;
  }

 private:
  std::string path_;
  CardOptions options_;
  bool dry_run_ = false;
};

}  // namespace

std::unique_ptr<Command> card_command() { return std::make_unique<WriteCard>(); }

}  // namespace weightcast::cli
