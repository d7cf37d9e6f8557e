// The program's entry point: parses the line, runs the command, and turns errors into exit
// statuses.

#include <exception>
#include <map>
#include <new>

#include "cli/commands.h"
#include "cli/suggestions.h"
#include "io/inputs.h"
#include "io/system.h"

namespace weightcast::cli {
namespace {

ExitStatus run(std::span<const char* const> line, Console& console) {
  Syntax syntax;
  std::map<std::string, std::unique_ptr<Command>> by_name;
  const Parsed parsed = parse_line(line, syntax, [&](Parser& program) {
    program.examples(first_examples());
    for (const auto& [name, summary, make, examples] : commands()) {
      Parser parser = program.subcommand(name, summary);
      if (make == nullptr) {
        parser.examples(examples);
      } else {
        by_name.emplace(name, make()).first->second->describe(parser);
      }
    }
  });
  if (parsed.command == nullptr) return parsed.is_incomplete ? failed : done;
  try {
    return by_name.at(parsed.command->name)->run(console);
  } catch (const UsageError& error) {
    throw UsageError(
        with_advice(error.what(), advice_on_refusal(error.what(), line, *parsed.command)));
  }
}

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
    const cli::ExitStatus status = cli::run(line.words(), console);
    console.finish();
    return status;
  } catch (const Cancelled&) {
    console.error("interrupted; nothing was written");
  } catch (const std::bad_alloc&) {
    console.error("out of memory; fewer --threads need less");
  } catch (const std::exception& error) {
    console.error(error.what());
  }
  return cli::failed;
}
