#include <exception>
#include <new>

#include "cli/commands.h"
#include "io/system.h"

namespace weightcast::cli {
namespace {

ExitStatus run(std::span<const char* const> line, Console& console) {
  std::vector<std::unique_ptr<Command>> all;
  Command* chosen = nullptr;
  const Parsed parsed = parse_line(line, [&](Parser& program) {
    for (const auto& [name, summary, make] : commands()) {
      Command* command = make != nullptr ? all.emplace_back(make()).get() : nullptr;
      Parser parser = program.subcommand(name, summary, [&chosen, command] {
        if (command != nullptr) chosen = command;
      });
      if (command != nullptr) command->describe(parser);
    }
  });
  if (parsed == Parsed::help_or_version) return done;
  return chosen != nullptr ? chosen->run(console) : failed;
}

}  // namespace
}  // namespace weightcast::cli

int main(int count, char** arguments) {
  using namespace weightcast;
  cli::Console console;
  try {
    io::catch_interrupts();
    io::allow_many_open_files();
    const cli::ExitStatus status = cli::run({arguments, static_cast<std::size_t>(count)}, console);
    console.finish();
    return status;
  } catch (const Cancelled&) {
    console.error("interrupted; nothing was written");
  } catch (const std::bad_alloc&) {
    console.error("out of memory");
  } catch (const std::exception& error) {
    console.error(error.what());
  }
  return cli::failed;
}
