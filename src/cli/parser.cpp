#include "cli/parser.h"

#include <CLI/CLI.hpp>
#include <charconv>

#include "cli/suggestions.h"
#include "commands/option_values.h"
#include "core/fail.h"
#include "core/text/text.h"
#include "weightcast/weightcast.h"

namespace weightcast::cli {
namespace {

/// Splits "-q,--quiet" into its two names.
Words names_in(const std::string& names) {
  const std::size_t comma = names.find(',');
  if (comma == std::string::npos) return {names};
  return {names.substr(0, comma), names.substr(comma + 1)};
}

template <typename T>
CLI::Option* add_option(CLI::App& app, CommandSyntax& command, const OptionName& name,
                        const std::string& help, const Fields::Take<T>& take) {
  const std::string value = name.usage().substr(name.flag().size() + 1);
  command.options.push_back({names_in(name.flag()), value, help});
  return app.add_option_function<T>(name.flag(), take, help)->type_name(value);
}

std::string help_with(const std::string& help, const Words& choices) {
  constexpr std::size_t most_listed = 8;
  return choices.empty() || choices.size() > most_listed
             ? help
             : fmt::format("{}: {}", help, fmt::join(choices, ", "));
}

/// The arguments in reverse order, as CLI11 wants them. A bare --clamp gets its value here, because
/// CLI11 would take a file name that follows it for the limit.
Words prepare(std::span<const char* const> line) {
  const bool asks_for_help = line.size() > 1 && std::string_view(line[1]) == "help";
  Words reversed;
  if (asks_for_help) reversed.emplace_back("--help");
  for (std::size_t i = line.size(); i-- > (asks_for_help ? 2 : 1);) {
    const bool is_bare = std::string_view(line[i]) == "--clamp" &&
                         (reversed.empty() || !parse_number(reversed.back()));
    reversed.emplace_back(is_bare ? "--clamp=inf" : line[i]);
  }
  return reversed;
}

/// The innermost command on the line.
const CommandSyntax& chosen_in(const CLI::App& program, const Syntax& syntax) {
  Words words;
  for (const CLI::App* app = &program; !app->get_subcommands().empty();) {
    app = app->get_subcommands().front();
    words.push_back(app->get_name());
  }
  return *std::ranges::find(syntax, fmt::to_string(fmt::join(words, " ")), &CommandSyntax::name);
}

bool is_a_group(const CommandSyntax& command, const Syntax& syntax) {
  return std::ranges::any_of(syntax,
                             [&](const CommandSyntax& each) { return each.is_in(command); });
}

/// The message for a line that does not parse. An unknown word is reported in preference to CLI11's
/// error, since it is usually the cause.
std::string complaint(const CLI::App& program, const Syntax& syntax, const CLI::ParseError& error) {
  const CommandSyntax& command = chosen_in(program, syntax);
  const std::string title = command.name.empty() ? "weightcast" : "weightcast " + command.name;
  const auto advise = [&](const std::string& problem, const std::string& advice) {
    return fmt::format("{}; {}", problem, advice.empty() ? "see " + title + " --help" : advice);
  };
  const Words before = program.remaining();
  Words strays = program.remaining(true);
  std::erase(strays, "--");
  for (const std::string& stray : strays) {
    const std::string name = stray.substr(0, stray.find('='));
    if (stray.starts_with('-')) {
      const bool is_early = std::ranges::count(before, stray) > 0;
      return advise(
          fmt::format("{} has no option {}", is_early ? "weightcast" : title, quote(name)),
          advice_on_option(name, is_early ? syntax.front() : command, syntax));
    }
    if (is_a_group(command, syntax)) {
      return advise(fmt::format("{} has no command {}", title, quote(stray)),
                    advice_on_command(stray, command, syntax));
    }
  }
  if (strays.empty()) return advise(printable(error.what()), "");
  return advise(fmt::format("{} is one argument too many", quote(strays.front())),
                "put quotes around a glob, or a name with spaces");
}

}  // namespace

Parser Parser::subcommand(const std::string& name, const std::string& summary) {
  const std::size_t space = name.find(' ');
  CLI::App& parent =
      space == std::string::npos ? app_ : *app_.get_subcommand(name.substr(0, space));
  CLI::App& command = *parent.add_subcommand(name.substr(space + 1), summary);
  command.require_subcommand(0, 1);
  syntax_.push_back({name, summary});
  return {command, syntax_};
}

void Parser::examples(const Words& lines) {
  app_.footer(fmt::format("Examples:\n  weightcast {}\n", fmt::join(lines, "\n  weightcast ")));
}

void Parser::group(const std::string& heading) { app_.option_defaults()->group(heading); }

void Parser::argument(const std::string& name, const std::string& help, std::string& value) {
  app_.add_option(name, value, help)->required()->type_name("");
}

void Parser::argument(const std::string& name, const std::string& help, const Words& choices,
                      std::string& value) {
  argument(name, help_with(help, choices), value);
  command_.choices = choices;
}

void Parser::optional_argument(const std::string& name, const std::string& help,
                               std::string& value) {
  app_.add_option(name, value, help)->type_name("");
}

void Parser::arguments(const std::string& name, const std::string& help, Words& values) {
  app_.add_option(name, values, help)->required()->type_name("");
}

void Parser::flag(const Name& name, const std::string& help, bool& value) {
  command_.options.push_back({names_in(name.flag()), "", help});
  app_.add_flag(name.flag(), value, help);
}

void Parser::text(const Name& name, const std::string& help, const Words& choices,
                  const Take<std::string>& take) {
  add_option(app_, command_, name, help, take)->description(help_with(help, choices));
  command_.options.back().choices = choices;
}

void Parser::path(const Name& name, const std::string& help, std::filesystem::path& value) {
  text(name, help, {}, [&value](const std::string& given) { value = path_from_text(given); });
}

void Parser::number(const Name& name, const std::string& help, const Take<double>& take) {
  text(name, help, {}, [name, take](const std::string& given) {
    const std::optional<double> number = parse_number(given);
    if (!number) fail<UsageError>("{} takes a number, not {}", name.flag(), quote(given));
    take(*number);
  });
}

void Parser::whole_number(const Name& name, const std::string& help,
                          const Take<std::uint64_t>& take) {
  text(name, help, {}, [name, take](const std::string& given) {
    std::uint64_t number = 0;
    const char* end = given.data() + given.size();
    const auto [stop, error] = std::from_chars(given.data(), end, number);
    if (stop != end || error != std::errc{}) {
      fail<UsageError>("{} takes a whole number, not {}", name.flag(), quote(given));
    }
    take(number);
  });
}

void Parser::count(const Name& name, const std::string& help, unsigned most, unsigned& value) {
  whole_number(name, help, [name, most, &value](std::uint64_t number) {
    if (number < 1 || number > most) {
      fail<UsageError>("{} is from 1 to {}, not {}", name.flag(), with_commas(most), number);
    }
    value = static_cast<unsigned>(number);
  });
}

void Parser::size(const Name& name, const std::string& help, std::uint64_t& value) {
  text(name, help, {},
       [name, &value](const std::string& given) { value = parse_size(name.flag(), given); });
}

void Parser::token(const Name& name, const std::string& help, HubOptions& hub) {
  option(name, help, hub.token);
}

void Parser::texts(const Name& name, const std::string& help, const Take<std::string>& take) {
  add_option<Words>(app_, command_, name, help, [take](const Words& given) {
    std::ranges::for_each(given, take);
  })->allow_extra_args(false);
}

void Parser::pairs(const Name& name, const std::string& help, const Words& choices, Split split,
                   const Take<Pair>& take) {
  texts(name, help,
        [name, split, take](const std::string& given) { take(split(name.usage(), given)); });
  command_.options.back().choices = choices;
}

void Parser::metadata(const Name& name, const std::string& help, Metadata& values) {
  texts(name, help, [&values](const std::string& given) {
    auto [key, value] = parse_set(given);
    values.insert_or_assign(std::move(key), std::move(value));
  });
}

CommandLine::CommandLine(std::span<char*> arguments) : copies_(arguments.begin(), arguments.end()) {
  constexpr std::string_view joined = "--token=";
  for (std::size_t i = 0; i < copies_.size(); ++i) {
    pointers_.push_back(copies_[i].c_str());
    const std::span original(arguments[i], copies_[i].size());
    if (i > 0 && copies_[i - 1] == "--token") {
      std::ranges::fill(original, '*');
    } else if (copies_[i].starts_with(joined)) {
      std::ranges::fill(original.subspan(joined.size()), '*');
    }
  }
}

Parsed parse_line(std::span<const char* const> line, Syntax& syntax,
                  const std::function<void(Parser&)>& declare) {
  CommandSyntax& root = syntax.emplace_back(CommandSyntax{
      "", "Opens model weights safely, and converts and quantizes them in one pass."});
  CLI::App program(root.summary, "weightcast");
  program.set_help_flag("-h,--help", root.options.front().help);
  root.options.push_back({{"--version"}, "", "Print the version and the instruction set in use"});
  program.set_version_flag(
      "--version", [] { return fmt::format("weightcast {} ({})", version(), instruction_set()); },
      root.options.back().help);
  program.require_subcommand(0, 1);
  Parser parser(program, syntax);
  declare(parser);
  try {
    program.parse(prepare(line));
  } catch (const CLI::Success& request) {
    program.exit(request);
    return {};
  } catch (const CLI::ParseError& error) {
    throw UsageError(complaint(program, syntax, error));
  }
  const CommandSyntax& command = chosen_in(program, syntax);
  if (!is_a_group(command, syntax)) return {&command};
  std::cerr << program.help();
  return {.is_incomplete = true};
}

}  // namespace weightcast::cli
