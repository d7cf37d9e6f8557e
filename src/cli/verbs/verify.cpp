// `weightcast verify`: checks a model, and prints what is wrong with it.

#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/reading.h"
#include "commands/choices.h"
#include "commands/option_table.h"
#include "core/text/text.h"

namespace weightcast::cli {
namespace {

class Verify final : public Command {
 public:
  void describe(Parser& parser) override {
    parser.argument("MODEL", model_help, model_);
    parser.option("--for TARGET", "Also check that it would load in", choices::targets(), target_);
    parser.examples({"verify download.ckpt", "verify flux.gguf --for comfyui"});
    describe_common(parser);
    describe_reading(parser, reading_);
  }

  ExitStatus run(Console& console) override {
    const Context context = context_for(console);
    const std::filesystem::path path = path_from_text(model_);
    const Verification result = target_.empty() ? verify(path, reading_, context)
                                                : verify_for(target_, path, reading_, context);
    for (const std::string& note : result.notes) console.note(note);
    if (json_) {
      console.print_line(to_json(result));
    } else if (!result.findings.empty()) {
      for (const std::string& finding : result.findings) console.print_line(finding);
      console.print_line(counted(result.findings.size(), "problem") + " found");
    } else if (!quiet_) {
      console.print_line(
          fmt::format("ok: {}, {}", counted(result.tensors, "tensor"), size_text(result.bytes)));
    }
    return result.findings.empty() ? done : found_something;
  }

 private:
  std::string model_;
  std::string target_;
  OpenOptions reading_;
};

}  // namespace

std::unique_ptr<Command> verify_command() { return std::make_unique<Verify>(); }

}  // namespace weightcast::cli
