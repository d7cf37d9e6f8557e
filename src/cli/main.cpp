// The program's entry point: parses the line, runs the command, and turns errors into exit
// statuses.

#include <exception>
#include <map>
#include <new>

#include "cli/completion.h"
#include "cli/console.h"
#include "cli/parser.h"
#include "cli/suggestions.h"
#include "commands/option_table.h"
#include "commands/verb_table.h"
#include "io/inputs.h"
#include "io/system.h"

namespace weightcast::cli {
namespace {

enum ExitStatus : std::uint8_t { done = 0, found_something = 1, failed = 2 };

class Program {
 public:
  Program() {
    for (const auto& [name, summary, make, examples] : commands::verbs()) {
      commands::Fields fields;
      fields.examples = examples;
      if (make != nullptr) {
        (requests_[name] = make())->describe(fields);
        describe_common(fields);
      }
      parser_.add(name, summary, fields);
    }
    commands::Fields fields;
    (requests_["completion"] = completion_request(parser_.syntax()))->describe(fields);
    parser_.add("completion", "Print a shell's script for completing these commands", fields);
  }

  ExitStatus run(std::span<const char* const> line, Console& console) {
    const Parsed parsed = parser_.parse(line);
    commands::Outcome outcome;
    if (parsed.command != nullptr) {
      console.attach(job_);
      common_.apply_to(job_);
      outcome = requests_.at(parsed.command->name)->run(job_);
      console.print(outcome.report);
      if (job_.wants_json) console.print("\n");
    }
    console.finish(outcome.has_delivered);
    if (parsed.is_incomplete) return failed;
    return outcome.has_findings ? found_something : done;
  }

 private:
  void describe_common(commands::Fields& fields) {
    fields.group("");
    fields.option("--json", "Print one JSON document", job_.wants_json);
    fields.option("-q,--quiet", "Show no progress and no summary", job_.is_quiet);
    commands::describe_common(fields, common_);
  }

  Parser parser_{{"inspect model.safetensors", "convert model.safetensors model.gguf --type q4_k_m",
                  "diff model.safetensors model.gguf --top 10", "convert --help"}};
  std::map<std::string, std::unique_ptr<commands::Request>> requests_;
  commands::CommonOptions common_;
  commands::Job job_{{}, /*is_typed=*/true, /*wants_json=*/false};
};

}  // namespace
}  // namespace weightcast::cli

int main(int count, char** arguments) {
  using namespace weightcast;
  const cli::CommandLine line({arguments, static_cast<std::size_t>(count)});
  cli::Console console;
  try {
    io::survive_closed_streams();
    io::catch_interrupts();
    io::allow_many_open_files();
    const io::JobInputs inputs;
    return cli::Program().run(line.words(), console);
  } catch (const Cancelled&) {
    console.error("interrupted; nothing was written");
  } catch (const UsageError& error) {
    // The advice goes on a line of its own, since a list of choices can be long.
    const std::string advice = cli::did_you_mean(error.refused, error.choices);
    console.error(error.what() + (advice.empty() ? "" : "\n  " + advice));
  } catch (const std::bad_alloc&) {
    console.error("out of memory; fewer --threads need less");
  } catch (const std::exception& error) {
    console.error(error.what());
  }
  return cli::failed;
}
