// `weightcast pull`: downloads files from the Hub, and prints where they are.

#include "cli/commands.h"
#include "cli/verbs/hub_text.h"
#include "commands/option_table.h"
#include "core/fail.h"
#include "core/text/text.h"

namespace weightcast::cli {
namespace {

class Pull final : public Command {
 public:
  void describe(Parser& parser) override {
    parser.argument("REPO", "owner/name[@revision], hf://owner/name[@revision][/path] or a URL",
                    address_);
    describe_pull(parser, options_);
    parser.examples({"pull google/flan-t5-small --model-only",
                     "pull hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx --to minilm"});
    describe_common(parser);
    describe_downloading(parser, options_.hub);
  }

  ExitStatus run(Console& console) override {
    const Pulled pulled = fetch(console);
    for (const std::string& note : pulled.notes) console.note(note);
    if (json_) {
      console.print_line(to_json(pulled));
      return done;
    }
    if (!quiet_) {
      console.note(fmt::format("fetched {}; already there: {}", tally_text(pulled.files, true),
                               tally_text(pulled.files, false)));
    }
    // Standard output gets only the path, so that a script can capture it.
    console.print_line(path_label(pulled.path));
    return done;
  }

 private:
  Pulled fetch(Console& console) const try {
    return pull(address_, options_, context_for(console));
  } catch (const Cancelled&) {
    fail<Error>("interrupted; the same command goes on from here");
  }

  std::string address_;
  PullOptions options_;
};

}  // namespace

std::unique_ptr<Command> pull_command() { return std::make_unique<Pull>(); }

}  // namespace weightcast::cli
