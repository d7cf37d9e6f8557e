#include <exception>
#include <new>

#include "cli/commands.h"
#include "cli/console.h"
#include "io/system.h"

int main(int count, char** arguments) {
  using namespace weightcast;
  cli::Console console;
  try {
    io::catch_interrupts();
    io::allow_many_open_files();
    const cli::Invocation invocation = cli::parse_arguments(count, arguments);
    const auto run = [&]<typename Command>(const Command& command) {
      if constexpr (std::same_as<Command, cli::ExitStatus>) {
        return command;
      } else {
        return cli::run(command, invocation.common, console);
      }
    };
    const cli::ExitStatus status = std::visit(run, invocation.command);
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
