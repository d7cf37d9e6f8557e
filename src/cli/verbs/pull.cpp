// `weightcast pull`: downloads files from the Hub, and prints where they are.

#include "cli/commands.h"
#include "cli/hub_options.h"
#include "commands/choices.h"
#include "core/fail.h"
#include "core/text/text.h"

namespace weightcast::cli {
namespace {

class Pull final : public Command {
 public:
  void describe(Parser& parser) override {
    parser.argument("REPO", "owner/name[@revision], hf://owner/name[@revision][/path] or a URL",
                    address_);
    parser.option("--to DIR", "Fill this folder, and not the cache",
                  [this](const std::string& text) { options_.to = path_from_text(text); });
    parser.repeated("--include GLOB", "Only the files that match", options_.include);
    parser.repeated("--exclude GLOB", "Leave out the files that match", options_.exclude);
    parser.flag("--model-only", "Only what convert would read: one variant, in one format",
                options_.model_only);
    parser.option("--component NAME", "The same, for one component of a pipeline",
                  choices::components(), options_.component);
    parser.option("--variant NAME", "The same, preferring files with this label, such as fp16",
                  options_.variant);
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
