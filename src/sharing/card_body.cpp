// The Markdown of a model card: a summary, trigger words, files, and an example of loading the
// model.

#include <algorithm>
#include <set>

#include "core/fail.h"
#include "core/text/json.h"
#include "core/text/pattern.h"
#include "core/text/text.h"
#include "hub/address.h"
#include "sharing/card_facts.h"

namespace weightcast {
namespace {

/// The fence is longer than any in the text, so nothing in it is read as Markdown.
std::string fenced(std::string_view language, std::string_view text) {
  std::string fence = "```";
  while (text.find(fence) != std::string_view::npos) fence += '`';
  return fmt::format("{0}{1}\n{2}\n{0}\n", fence, language, text);
}

/// Escapes text for a line of prose, where it would otherwise be read as Markdown or HTML.
std::string plain(std::string_view text) {
  std::string result;
  for (const char c : printable(text)) {
    if (std::string_view("\\`*[]<>&~$|").find(c) != std::string_view::npos) result += '\\';
    result += c;
  }
  return result;
}

/// A JSON string is also a valid Python string.
std::string python_string(const std::string& text) { return dump_json(text); }

std::string shell_word(std::string_view text) {
  static const Pattern bare(R"(^[\w@%+=:,./-]+$)");
  if (bare.found_in(text)) return std::string(text);
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? R"('\'')" : std::string(1, c);
  return word + "'";
}

std::string summary(const CardFacts& facts) {
  // The base model is escaped, since it may come from an existing card and be any text.
  const std::string base = fmt::format("[{}](https://huggingface.co/{})", plain(facts.base_model),
                                       hub::url_encoded(facts.base_model, "/"));
  const auto naming_base = [&](std::string_view words) {
    return facts.base_model.empty() ? "" : fmt::format(" {} {}", words, base);
  };
  std::string text;
  if (facts.is_lora) {
    text = "A LoRA" + naming_base("for");
  } else if (!facts.quantized_types.empty()) {
    text = fmt::format("A model quantized{} to {}", naming_base("from"),
                       fmt::join(facts.quantized_types, ", "));
  } else if (facts.is_pipeline && !facts.prompt.empty()) {
    text = "A DreamBooth model" + naming_base("trained from");
  } else {
    text = "A model" + naming_base("derived from");
  }
  if (facts.parameters > 0) text += ", with " + counted(facts.parameters, "parameter");
  return text + ".\n";
}

/// Empty if no library is known to load the files.
std::string python_example(const CardFacts& facts, std::string_view task) {
  const std::string place = python_string(facts.repository.empty() ? "." : facts.repository);
  const auto load = [&](std::string_view name, std::string_view type, std::string_view from) {
    return fmt::format("from {0} import {1}\n\n{2} = {1}.from_pretrained({3})", facts.library, type,
                       name, from);
  };
  const std::string prompt = python_string(facts.prompt.empty() ? "your prompt" : facts.prompt);
  std::string run;
  if (task == "text-to-image") run = fmt::format("\nimage = pipeline({}).images[0]", prompt);
  if (task == "text-to-video") run = fmt::format("\nframes = pipeline({}).frames[0]", prompt);
  if (facts.library.empty()) return "";
  if (facts.library == "peft") return load("model", "AutoPeftModel", place);
  if (facts.is_lora) {
    const std::string base = facts.base_model.empty() ? "BASE_MODEL" : facts.base_model;
    return fmt::format("{}\npipeline.load_lora_weights({}, weight_name={}){}",
                       load("pipeline", "DiffusionPipeline", python_string(base)), place,
                       python_string(facts.files.front().name), run);
  }
  if (facts.is_pipeline) return load("pipeline", facts.class_name, place) + run;
  return load("model", facts.class_name, place);
}

std::string shell_example(const CardFacts& facts) {
  const std::string file =
      facts.files.empty() ? "" : std::ranges::min(facts.files, {}, &CardFile::bytes).name;
  const std::string source = shell_word(
      facts.repository.empty() ? "./" + file : fmt::format("hf://{}/{}", facts.repository, file));
  std::string lines = "weightcast inspect " + source;
  if (!facts.repository.empty()) lines += fmt::format("\nweightcast pull {} --to .", source);
  if (!facts.quantized_types.empty() && !file.empty()) {
    lines += fmt::format("\nweightcast convert {} decoded.safetensors --type bf16", source);
  }
  return lines;
}

/// The largest file comes first.
std::string table_of(std::vector<CardFile> files) {
  std::ranges::stable_sort(files, std::greater(), &CardFile::bytes);
  std::string table = "| File | Type | Size | Error | Loads in |\n|---|---|--:|--:|---|\n";
  for (const CardFile& file : files) {
    table += fmt::format(
        "| [{}]({}) | {} | {} | {} | {} |\n", plain(file.name), hub::url_encoded(file.name, ""),
        plain(file.type), size_text(file.bytes),
        file.relative_error ? fmt::format("{:.2f}%", 100 * *file.relative_error) : "not measured",
        file.programs.empty() ? "not known" : fmt::to_string(fmt::join(file.programs, ", ")));
  }
  table +=
      "\nThe error is the root mean square of the change to the converted weights, relative to\n"
      "those weights.\n";
  if (std::ranges::any_of(files, &CardFile::has_quantized_source)) {
    table +=
        "\nThe source was already quantized, and these errors leave out what it had lost. A file "
        "of\n"
        "the source's own type therefore shows little or none, but is no closer to the original.\n";
  }
  return table;
}

std::string list_of(const std::vector<CardFile>& files) {
  std::string names;
  for (const CardFile& file : files) names += (names.empty() ? "" : "\n") + file.name;
  return fenced("text", names);
}

/// Where the files go in ComfyUI, and the programs for a single quantized file.
std::string places_of(const CardFacts& facts) {
  if (facts.quantized_types.empty() && std::ranges::none_of(facts.files, &CardFile::is_gguf)) {
    return "";
  }
  std::string text;
  if (facts.files.size() == 1 && !facts.files.front().programs.empty()) {
    text = fmt::format("It loads in {}.\n\n", fmt::join(facts.files.front().programs, ", "));
  }
  std::set<std::pair<bool, std::string>> places;
  std::set<std::string> versions;
  for (const CardFile& file : facts.files) {
    if (!file.comfyui_version.empty()) versions.insert(file.comfyui_version);
    if (!file.comfyui_folder.empty()) places.emplace(file.is_gguf, file.comfyui_folder);
  }
  for (const auto& [is_gguf, folder] : places) {
    text +=
        fmt::format("For ComfyUI, put a {} file in `ComfyUI/models/{}`, and load it with {}.\n\n",
                    is_gguf ? "GGUF" : "safetensors", folder,
                    is_gguf ? "a node of the ComfyUI-GGUF extension" : "the usual node");
  }
  for (const std::string& version : versions) text += plain(version) + ".\n\n";
  return text;
}

}  // namespace

std::string card_body(const CardFacts& facts, std::string_view task) {
  std::string body = fmt::format("\n# {}\n\n{}", plain(facts.title), summary(facts));
  if (!facts.prompt.empty()) {
    body += "\n## Trigger words\n\nPut this in the prompt:\n\n" + fenced("text", facts.prompt);
  }
  if (facts.files.size() > 1) {
    const bool are_variants =
        !facts.is_lora && (!facts.quantized_types.empty() || facts.files.front().relative_error);
    body += "\n## Files\n\n" + (are_variants ? table_of(facts.files) : list_of(facts.files));
  }
  body += "\n## How to load it\n\n" + places_of(facts);
  const std::string python = python_example(facts, task);
  return body + (python.empty() ? fenced("sh", shell_example(facts)) : fenced("python", python));
}

}  // namespace weightcast
