#include "commands/source.h"

#include "core/fail.h"
#include "core/text/text.h"
#include "open/interpret.h"
#include "open/like_folder.h"
#include "open/open_lora.h"
#include "open/pick_component.h"
#include "weightcast/lora.h"

namespace weightcast::commands {
namespace {

/// The command shows the notes of a verb's result. A program also gets those of each input.
Model announced(Model model, const Job& job) {
  if (!job.is_typed) job.tell(model.origin.notes);
  return model;
}

Model open_held(const Source& source, Model model, OpenOptions reading, const Job& job) {
  for (const auto& [name, is_given] :
       {std::pair("variant", !reading.variant.empty()),
        {"root", !reading.root.value_or("").empty()},
        {"ema", reading.ema},
        {"paddle_layout", reading.paddle_layout && !source.is_arrays}}) {
    if (is_given) fail<UsageError>("{} applies when a path is opened, so pass it to open", name);
  }
  if (source.is_arrays) {
    if (!source.is_paddles && !reading.paddle_layout && !reading.raw) {
      fail<UsageError>(
          "the matrices are of Paddle and of another framework, whose layouts differ; pass "
          "paddle_layout=True if all are in Paddle's");
    }
    reading.paddle_layout = reading.paddle_layout || source.is_paddles == true;
    model.origin.is_raw = reading.raw;
    model = announced(interpret(std::move(model), reading, job), job);
  }
  if (reading.component.empty()) return model;
  return pick_component(model, reading.component, job);
}

}  // namespace

Model open_source(const Source& source, const OpenOptions& reading, const Job& job) {
  if (source.model) return open_held(source, *source.model, reading, job);
  return announced(open_any(source.path, reading, job), job);
}

Model open_adapter(const Source& source, const OpenOptions& reading, const Job& job) {
  if (source.model) return open_source(source, reading, job);
  return announced(open_lora(source.path, reading, job), job);
}

OpenOptions for_another_file(const OpenOptions& reading) {
  OpenOptions options{.hub = reading.hub};
  options.hub.revision.clear();
  return options;
}

std::filesystem::path fetch_configs(const std::filesystem::path& place, const HubOptions& hub,
                                    const Job& job) {
  return fetch_like_folder(place, hub, job);
}

std::string name_for_the_record(const std::filesystem::path& path) {
  const std::filesystem::path normal = path.lexically_normal();
  return path_text((normal.has_filename() ? normal : normal.parent_path()).filename());
}

}  // namespace weightcast::commands
