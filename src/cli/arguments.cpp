#include <CLI/CLI.hpp>
#include <span>

#include "cli/commands.h"
#include "cli/option_values.h"
#include "core/fail.h"

namespace weightcast::cli {
namespace {

constexpr const char* model_help = "A file, a model or pipeline folder, a shard, or a shard index";

/// An option that may be repeated and takes one value each time.
void add_repeated(CLI::App& command, const std::string& name, const std::string& value,
                  const std::string& help, const std::function<void(const std::string&)>& take) {
  const auto take_all = [take](const std::vector<std::string>& texts) {
    std::ranges::for_each(texts, take);
  };
  command.add_option_function<std::vector<std::string>>(name, take_all, help)
      ->type_name(value)
      ->allow_extra_args(false);
}

void add_globs(CLI::App& command, const std::string& name, std::vector<std::string>& globs,
               const std::string& help) {
  add_repeated(command, name, "GLOB", help,
               [&globs](const std::string& glob) { globs.push_back(glob); });
}

void add_common(CLI::App& command, Common& common) {
  command.add_flag("--json", common.json, "Print one JSON document");
  command.add_flag("-q,--quiet", common.quiet, "Show no progress and no summary");
  command.add_option("--threads", common.threads, "Worker threads (default: one per core)")
      ->type_name("N")
      ->check(CLI::Range(1, 1024).description(""));

  OpenOptions& open = common.open;
  command.option_defaults()->group("Reading");
  command.add_flag("--raw", open.raw,
                   "Take tensors as stored: nothing unwrapped, grouped, turned or left out");
  command
      .add_option_function<std::string>(
          "--root", [&open](const std::string& root) { open.root = root; },
          "Take the tensors under this dotted path")
      ->type_name("PATH");
  command.add_flag("--ema", open.ema, "Take the moving average of the weights");
  command.add_option("--component", open.component, "Take one component of a pipeline")
      ->type_name("NAME");
  command.add_option("--variant", open.variant, "Prefer files with this label, such as fp16")
      ->type_name("NAME");
  command.add_flag("--paddle-layout", open.paddle_layout,
                   "The input has Paddle's layout but does not say so");
  add_globs(command, "--linear", open.overrides.linear,
            "To or from Paddle, transpose these matrices");
  add_globs(command, "--not-linear", open.overrides.not_linear,
            "To or from Paddle, leave these as they are");
}

void describe(CLI::App& command, Inspect& inspect) {
  command.description("Show what a model holds");
  command.add_option("MODEL", inspect.model, model_help)->required()->type_name("");
  command
      .add_option("--prefix", inspect.options.prefix,
                  "Only the tensors whose names start with this")
      ->type_name("TEXT");
  command.add_flag("--hash", inspect.options.hash, "Add each tensor's SHA-256");
  command.add_flag("--stats", inspect.options.stats,
                   "Add range, mean, deviation, and NaN and infinity counts");
  command.footer(
      "Examples:\n"
      "  weightcast inspect model.safetensors\n"
      "  weightcast inspect sd15.ckpt --prefix model.diffusion_model. --stats");
}

void describe(CLI::App& command, Convert& convert) {
  ConvertOptions& options = convert.options;
  command.description("Convert, cast or quantize a model in one pass");
  command.add_option("MODEL", convert.model, model_help)->required()->type_name("");
  command
      .add_option("OUT", convert.output,
                  "Its extension picks the format; a trailing / makes a folder")
      ->required()
      ->type_name("");
  command
      .add_option("--type", options.type,
                  "f16, bf16, fp8_scaled, q8_0, q4_k, a mix such as q4_k_m, ...")
      ->type_name("TYPE");
  add_repeated(command, "--rule", "REGEX=TYPE",
               "A type, or keep, for the tensors that match; the first match wins",
               [&options](const std::string& text) { options.rules.push_back(parse_rule(text)); });
  command
      .add_option_function<double>(
          "--clamp", [&options](double limit) { options.clamp = Clamp{limit}; },
          "Saturate at LIMIT, or at the type's largest value")
      ->type_name("[LIMIT]");
  add_globs(command, "--include", options.include, "Keep only the tensors that match");
  add_globs(command, "--exclude", options.exclude, "Leave out the tensors that match");
  add_repeated(
      command, "--rename", "FROM=TO",
      "Replace the first FROM in each name; ^FROM only at its start",
      [&options](const std::string& text) { options.renames.push_back(parse_rename(text)); });
  add_repeated(command, "--set", "KEY=VALUE", "Set metadata; KEY:u32=7 gives it a type",
               [&options](const std::string& text) {
                 auto [key, value] = parse_set(text);
                 options.set.insert_or_assign(std::move(key), std::move(value));
               });
  command
      .add_option("--format", options.format, "safetensors, gguf, pytorch, pdparams, npz or npy")
      ->type_name("FORMAT");
  command
      .add_option_function<std::string>(
          "--shard-size",
          [&options](const std::string& text) {
            options.shard_size = parse_size("--shard-size", text);
          },
          "Put at most this much of the weights in a file, such as 5GB")
      ->type_name("BYTES");
  command.add_flag("--dry-run", convert.dry_run, "Print the plan and write nothing");
  command.add_flag("--force", options.force, "Replace an existing OUT");
  command.footer(
      "Examples:\n"
      "  weightcast convert flux1-dev.safetensors flux1-dev.gguf --type q4_k_m\n"
      "  weightcast convert old.ckpt safe.safetensors --type f16 --ema\n"
      "  weightcast convert t5/ t5.gguf --type q5_k --rule 'shared=q8_0' --dry-run");
}

void describe(CLI::App& command, Compare& compare) {
  command.description("Compare two models tensor by tensor; the status is 1 if they differ");
  command.add_option("A", compare.a, "The original")->required()->type_name("");
  command.add_option("B", compare.b, "The model to measure against it")->required()->type_name("");
  command
      .add_option("--tolerance", compare.options.tolerance,
                  "The relative RMS error to accept in each tensor")
      ->type_name("X");
  command.add_option("--top", compare.top, "List only the N worst")
      ->type_name("N")
      ->check(CLI::PositiveNumber.description(""));
  command.footer(
      "Example:\n  weightcast diff model.safetensors model.gguf --tolerance 0.1 --top 10");
}

void describe(CLI::App& command, Verify& verify) {
  command.description(
      "Check structure, checksums, shards and values; the status is 1 if anything is wrong");
  command.add_option("MODEL", verify.model, model_help)->required()->type_name("");
  command.footer("Example:\n  weightcast verify download.ckpt");
}

template <typename Command>
void add_command(CLI::App& app, const std::string& name, Command& command, Invocation& invocation) {
  CLI::App& parser = *app.add_subcommand(name);
  describe(parser, command);
  add_common(parser, invocation.common);
  parser.callback([&] { invocation.command = command; });
}

/// In the reverse order that CLI11 wants. A bare --clamp gets its value here, because CLI11 would
/// take a file name that follows it for the limit.
std::vector<std::string> prepare(std::span<const char* const> arguments) {
  std::vector<std::string> reversed;
  for (std::size_t i = arguments.size(); i-- > 1;) {
    const bool is_bare = std::string_view(arguments[i]) == "--clamp" &&
                         (reversed.empty() || !parse_number(reversed.back()));
    reversed.emplace_back(is_bare ? "--clamp=inf" : arguments[i]);
  }
  return reversed;
}

}  // namespace

Invocation parse_arguments(int count, const char* const* arguments) {
  CLI::App app("Opens model weights safely, and converts and quantizes them in one pass.",
               "weightcast");
  app.set_version_flag(
      "--version", [] { return fmt::format("weightcast {} ({})", version(), instruction_set()); });
  app.require_subcommand(0, 1);
  Invocation invocation{.common = {}, .command = failed};
  Inspect inspect;
  Convert convert;
  Compare compare;
  Verify verify;
  add_command(app, "inspect", inspect, invocation);
  add_command(app, "convert", convert, invocation);
  add_command(app, "diff", compare, invocation);
  add_command(app, "verify", verify, invocation);
  try {
    app.parse(prepare({arguments, static_cast<std::size_t>(count)}));
    if (app.get_subcommands().empty()) std::cerr << app.help();
  } catch (const CLI::Success& request) {
    app.exit(request);
    invocation.command = done;
  } catch (const CLI::ParseError& error) {
    const auto chosen = app.get_subcommands();
    fail<UsageError>("{}; see weightcast {}--help", error.what(),
                     chosen.empty() ? "" : chosen.front()->get_name() + " ");
  }
  return invocation;
}

}  // namespace weightcast::cli
