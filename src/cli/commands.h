#pragma once

// The list of the program's commands, and the function that makes each one.

#include <memory>
#include <vector>

#include "cli/command.h"

namespace weightcast::cli {

struct Listing {
  const char* name;
  const char* summary;
  /// Null for a group of commands, which has its examples here.
  std::unique_ptr<Command> (*make)();
  Words examples{};
};

/// Every command and group of commands, in the order of --help.
std::vector<Listing> commands();

/// The examples in the --help of the program itself.
Words first_examples();

std::unique_ptr<Command> inspect_command();
std::unique_ptr<Command> convert_command();
std::unique_ptr<Command> diff_command();
std::unique_ptr<Command> verify_command();
std::unique_ptr<Command> lora_convert_command();
std::unique_ptr<Command> lora_combine_command();
std::unique_ptr<Command> lora_resize_command();
std::unique_ptr<Command> lora_extract_command();
std::unique_ptr<Command> pull_command();
std::unique_ptr<Command> push_command();
std::unique_ptr<Command> card_command();
std::unique_ptr<Command> run_command();
std::unique_ptr<Command> generate_command();
std::unique_ptr<Command> completion_command();

}  // namespace weightcast::cli
