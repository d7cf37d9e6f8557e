// `weightcast completion`: writes completion scripts for bash, zsh and fish.
//
// Each script finds the command among the words typed so far, and then offers the values of the
// option before the cursor, or the command's options, or its subcommands, or files.

#include <algorithm>
#include <array>

#include "cli/completion.h"
#include "core/fail.h"
#include "core/text/text.h"

namespace weightcast::cli {
namespace {

enum class Offer : std::uint8_t { nothing, choices, files, folders };

/// What a shell offers for an option's value, judged by the name that --help gives the value.
Offer offer_for(const OptionSyntax& option) {
  const std::string& value = option.value;
  if (value == "DIR" || value == "FOLDER") return Offer::folders;
  if (value == "MODEL" || value.find("FILE") != std::string::npos) return Offer::files;
  const bool is_a_pair = value.find('=') != std::string::npos;
  return option.choices.empty() || is_a_pair ? Offer::nothing : Offer::choices;
}

std::vector<const CommandSyntax*> commands_in(const CommandSyntax& group, const Syntax& syntax) {
  std::vector<const CommandSyntax*> found;
  for (const CommandSyntax& command : syntax) {
    if (command.is_in(group)) found.push_back(&command);
  }
  return found;
}

/// Each of the characters in `special` gets a backslash.
std::string escaped(std::string_view text, std::string_view special) {
  std::string result;
  for (const char c : text) {
    if (c == '\\' || special.find(c) != std::string_view::npos) result += '\\';
    result += c;
  }
  return result;
}

/// Quotes the text as one word, in a way that all three shells accept.
std::string word(std::string_view text) { return '"' + escaped(text, "\"$") + '"'; }

/// Every command's name, as a pattern of `case`.
std::string any_command(const Syntax& syntax, std::string_view separator) {
  Words names;
  for (const CommandSyntax& command : syntax) {
    if (!command.name.empty()) names.push_back(word(command.name));
  }
  return fmt::to_string(fmt::join(names, separator));
}

std::string bash_action(const OptionSyntax& option) {
  switch (offer_for(option)) {
    case Offer::choices: return fmt::format("words=\"{}\"", fmt::join(option.choices, " "));
    case Offer::files: return "paths=default";
    case Offer::folders: return "paths=dirnames";
    default: return ":";
  }
}

std::string bash_script(const Syntax& syntax) {
  std::string cases;
  for (const CommandSyntax& command : syntax) {
    const std::string name = word(command.name);
    Words options;
    for (const OptionSyntax& option : command.options) {
      options.push_back(option.names.back());
      if (option.value.empty()) continue;
      cases +=
          fmt::format("    {0},{1},*) {2} ;;\n", name,
                      fmt::join(option.names, fmt::format(",* | {},", name)), bash_action(option));
    }
    cases += fmt::format("    {},*,-*) words=\"{}\" ;;\n", name, fmt::join(options, " "));
    Words others = command.choices;
    for (const CommandSyntax* each : commands_in(command, syntax)) others.push_back(each->word());
    if (others.empty()) continue;
    cases += fmt::format("    {},*) words=\"{}\" ;;\n", name, fmt::join(others, " "));
  }
  return fmt::format(R"(_weightcast() {{
  local command= each words= paths= typed=$2 before=$3
  for each in "${{COMP_WORDS[@]:1:COMP_CWORD-1}}"; do
    each=${{command:+$command }}$each
    case $each in {}) command=$each ;; esac
  done
  # Bash makes a word of the = in --type=q8_0.
  [[ $before != = ]] || before=${{COMP_WORDS[COMP_CWORD-2]}}
  case $command,$before,$typed in
{}    *) paths=default ;;
  esac
  [[ -z $paths ]] || compopt -o "$paths"
  COMPREPLY=($(compgen -W "$words" -- "$typed"))
}}
complete -F _weightcast weightcast
)",
                     any_command(syntax, " | "), cases);
}

std::string zsh_action(const OptionSyntax& option) {
  switch (offer_for(option)) {
    case Offer::choices: return fmt::format("({})", fmt::join(option.choices, " "));
    case Offer::files: return "_files";
    case Offer::folders: return "_files -/";
    default: return " ";
  }
}

/// The specifications that zsh's `_arguments` takes for one command.
Words zsh_specifications(const CommandSyntax& command, const Syntax& syntax) {
  Words specifications;
  for (const OptionSyntax& option : command.options) {
    const bool is_flag = option.value.empty();
    const std::string value = fmt::format(":{}:{}", escaped(option.value, ":"), zsh_action(option));
    specifications.push_back(fmt::format("*{}{}[{}]{}", option.names.back(), is_flag ? "" : "=",
                                         escaped(option.help, "[]"), is_flag ? "" : value));
  }
  Words others = command.choices;
  for (const CommandSyntax* each : commands_in(command, syntax)) {
    others.push_back(fmt::format("{}\\:{}", each->word(), word(each->summary)));
  }
  specifications.push_back(others.empty() ? "*:file:_files"
                                          : fmt::format("1:name:(({}))", fmt::join(others, " ")));
  std::ranges::transform(specifications, specifications.begin(), word);
  return specifications;
}

std::string zsh_script(const Syntax& syntax) {
  std::string cases;
  for (const CommandSyntax& command : syntax) {
    cases += fmt::format("    {}) _arguments \\\n      {} ;;\n", word(command.name),
                         fmt::join(zsh_specifications(command, syntax), " \\\n      "));
  }
  return fmt::format(R"(#compdef weightcast
_weightcast() {{
  local command= next
  while (( CURRENT > 2 )); do
    next=${{command:+$command }}$words[2]
    case $next in {}) command=$next ;; *) break ;; esac
    shift words
    (( CURRENT-- ))
  done
  case $command in
{}  esac
}}
if [[ $zsh_eval_context[-1] == loadautofunc ]]; then
  _weightcast "$@"
else
  compdef _weightcast weightcast
fi
)",
                     any_command(syntax, " | "), cases);
}

std::string fish_action(const OptionSyntax& option) {
  if (option.value.empty()) return "";
  switch (offer_for(option)) {
    case Offer::choices: return fmt::format(" -x -a '{}'", fmt::join(option.choices, " "));
    case Offer::files: return " -r -F";
    case Offer::folders: return " -x -a '(__fish_complete_directories)'";
    default: return " -x";
  }
}

std::string fish_script(const Syntax& syntax) {
  std::string lines;
  for (const CommandSyntax& command : syntax) {
    const std::string start =
        fmt::format("complete -c weightcast -n '__weightcast_is {}'", word(command.name));
    for (const OptionSyntax& option : command.options) {
      lines += fmt::format("{} -l {}{} -d {}\n", start, option.names.back().substr(2),
                           fish_action(option), word(option.help));
    }
    for (const CommandSyntax* each : commands_in(command, syntax)) {
      lines += fmt::format("{} -f -a {} -d {}\n", start, each->word(), word(each->summary));
    }
    for (const std::string& choice : command.choices) {
      lines += fmt::format("{} -f -a {}\n", start, choice);
    }
  }
  return fmt::format(R"(function __weightcast_is
    set -l command
    for each in (commandline -opc)[2..-1]
        contains -- (string join " " -- $command $each) {}
        and set -a command $each
    end
    test "$command" = "$argv"
end
{})",
                     any_command(syntax, " "), lines);
}

struct Shell {
  const char* name;
  std::string (*script)(const Syntax&);
};

constexpr auto shells =
    std::to_array<Shell>({{"bash", bash_script}, {"zsh", zsh_script}, {"fish", fish_script}});

struct CompletionRequest final : commands::Request {
  explicit CompletionRequest(const Syntax& all) : syntax(all) {}

  const Syntax& syntax;
  Words names;
  std::string chosen;

  void describe(commands::Fields& fields) override {
    for (const Shell& shell : shells) names.emplace_back(shell.name);
    fields.option({"shell", "SHELL"}, "One of", chosen, names);
    fields.examples = {"completion bash > weightcast.bash", "completion zsh > _weightcast",
                       "completion fish > weightcast.fish"};
  }

  commands::Outcome run(const commands::Job& /*job*/) override {
    for (const Shell& shell : shells) {
      if (lowercase(chosen) == shell.name) return {shell.script(syntax)};
    }
    fail_choice(chosen, names, "there is no completion for {}; there is for {}", quote(chosen),
                fmt::join(names, ", "));
  }
};

}  // namespace

std::unique_ptr<commands::Request> completion_request(const Syntax& syntax) {
  return std::make_unique<CompletionRequest>(syntax);
}

}  // namespace weightcast::cli
