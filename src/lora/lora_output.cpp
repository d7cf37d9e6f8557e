#include "lora/lora_output.h"

#include "adapters/peft_config.h"
#include "adapters/write/dialects.h"
#include "core/fail.h"
#include "core/text/text.h"
#include "io/disk.h"
#include "io/input.h"
#include "open/open_remote.h"
#include "weightcast/convert.h"

namespace weightcast {
namespace fs = std::filesystem;
namespace {

constexpr std::string_view torch_stem = "pytorch_lora_weights";
constexpr std::string_view paddle_stem = "paddle_lora_weights";

fs::path file_of(const Origin& input) {
  return input.files.empty() ? input.path : input.files.front();
}

/// Beside the input, or here if that is on the Hub.
fs::path beside(const Origin& input, const std::string& name) {
  return (is_address(input.path) ? fs::path() : file_of(input).parent_path()) /
         path_from_text(name);
}

bool is_paddle_file(const fs::path& path) {
  return lowercase(path_text(path.extension())) == ".pdparams";
}

/// Picks the dialect so that ppdiffusers goes with a .pdparams file, and only with one.
std::string with_paddle_rule(const fs::path& path, std::string_view asked, std::string_view usual) {
  const std::string dialect = lowercase(asked);
  if (path.empty()) return dialect.empty() ? std::string(usual) : dialect;
  if (!dialect.empty() && (dialect == "ppdiffusers") != is_paddle_file(path)) {
    fail<UsageError>(
        "a .pdparams file and the dialect ppdiffusers go together, and {} and {} do not",
        path_label(path), quote(asked));
  }
  if (is_paddle_file(path)) return "ppdiffusers";
  return !dialect.empty() ? dialect : usual == "ppdiffusers" ? "diffusers" : std::string(usual);
}

}  // namespace

LoraOutput lora_output(const Origin& input, std::string_view own, fs::path path,
                       std::string_view dialect, std::string_view label) {
  const std::string stem = path_text(file_of(input).stem());
  const bool crosses_over = path.empty() && label.empty() && dialect.empty();
  if (crosses_over && stem != torch_stem && own != "ppdiffusers") {
    fail<UsageError>("give an OUT or a --dialect");
  }
  if (path.stem() == "adapter_model" &&
      io::exists(path.parent_path() / adapters::peft_config_file)) {
    fail<UsageError>(
        "PEFT reads {} with the config beside it; make OUT that folder, ending in /, to write both",
        path_label(path));
  }
  std::string_view usual = adapters::is_written(own) ? own : own == "lycoris" ? "kohya" : "comfyui";
  if (crosses_over) {
    usual = own == "ppdiffusers" ? "diffusers" : "ppdiffusers";
  } else if (!path.empty() && !path.has_filename()) {
    usual = "peft";
  } else if (path.stem() == torch_stem || (usual == "peft" && !path.empty())) {
    usual = "diffusers";
  }
  const std::string chosen(adapters::find_dialect(with_paddle_rule(path, dialect, usual)).name);
  if (path.empty()) {
    const std::string name = fmt::format("{}.{}", stem, label.empty() ? chosen : label);
    const bool has_usual_name = label.empty() && chosen.ends_with("diffusers");
    const bool is_paddle = chosen == "ppdiffusers";
    path = beside(
        input,
        chosen == "peft"
            ? name + "/"
            : fmt::format("{}.{}", has_usual_name ? (is_paddle ? paddle_stem : torch_stem) : name,
                          is_paddle ? "pdparams" : "safetensors"));
  } else if (chosen == "peft" && path.has_filename()) {
    if (path.has_extension()) {
      fail<UsageError>("a PEFT adapter is a folder with its config; end OUT with /");
    }
    path /= "";
  } else if (chosen != "peft" && !path.has_filename()) {
    if (!chosen.ends_with("diffusers")) {
      fail<UsageError>("a {} adapter is one file; end OUT with .safetensors", chosen);
    }
    path /= fmt::format("{}.safetensors", torch_stem);
  }
  return {path, chosen};
}

bool keeps_its_keys(const Model& adapter, std::string_view own, const fs::path& path,
                    const LoraOptions& options) {
  const bool is_one_file = adapter.side_files.empty() && own != "ppdiffusers";
  const bool implies_a_dialect = !path.has_filename() || is_paddle_file(path) ||
                                 path.stem() == torch_stem ||
                                 path.stem() == adapters::peft_weights_stem;
  if (!is_one_file || implies_a_dialect || options.base || options.alpha ||
      !options.target.empty()) {
    return false;
  }
  if (options.dialect.empty()) return !options.type.empty();
  return lowercase(options.dialect) == own && !adapters::is_written(own);
}

LoraOutput embedding_output(const Origin& input, std::string_view own, const fs::path& path,
                            std::string_view dialect) {
  if (path.empty() && dialect.empty()) fail<UsageError>("give an OUT or a --dialect");
  const std::string extension = lowercase(path_text(path.extension()));
  std::string_view usual = own == "a1111" || own == "bare" ? "kohya" : own;
  if (extension == ".pt") usual = "a1111";
  if (extension == ".npy") usual = "bare";
  if (extension == ".bin" || path_text(path.stem()).starts_with("learned_embeds")) {
    usual = "diffusers";
  }
  const std::string chosen = with_paddle_rule(path, dialect, usual);
  const std::string_view usual_extension = chosen == "a1111"         ? ".pt"
                                           : chosen == "bare"        ? ".npy"
                                           : chosen == "ppdiffusers" ? ".pdparams"
                                                                     : ".safetensors";
  if (path.empty()) {
    return {beside(input, fmt::format("{}.{}{}", path_text(file_of(input).stem()), chosen,
                                      usual_extension)),
            chosen};
  }
  const bool is_pickle = extension == ".pt" || extension == ".bin";
  if ((chosen == "a1111" && !is_pickle) || (chosen == "bare" && extension != ".npy")) {
    fail<UsageError>("the dialect {} needs an OUT that ends in {}", chosen, usual_extension);
  }
  return {path, chosen};
}

void write_lora_file(const Model& model, const LoraOutput& output, const LoraOptions& options,
                     LoraReport& report, const Context& context) {
  ConvertOptions converting{.type = options.type, .layout = "keep", .force = options.force};
  if (!options.type.empty() && std::ranges::any_of(model.tensors(), [](const NamedTensor& entry) {
        return entry.name.ends_with(".alpha");
      })) {
    converting.rules = {{R"(\.alpha$)", "keep"}};
  }
  // `lora_output` turns an OUT that ends in a slash into this file in that folder, which may not
  // exist yet.
  const fs::path folder = io::parent_of(output.path);
  std::error_code ignored;
  const bool made_folder =
      output.path.stem() == torch_stem && fs::create_directory(folder, ignored);
  Plan planned;
  try {
    planned = plan(model, output.path, converting, context);
    report.rounding_error = execute(planned, context).total.relative_error();
  } catch (...) {
    if (made_folder) fs::remove(folder, ignored);
    throw;
  }
  report.output = output.path;
  report.dialect = output.dialect;
  report.bytes = planned.output_bytes();
  report.notes.add_all(planned.notes);
}

}  // namespace weightcast
