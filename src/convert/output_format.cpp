#include "convert/output_format.h"

#include <algorithm>

#include "core/fail.h"
#include "core/text/text.h"
#include "formats/graph/graph_file.h"
#include "formats/table.h"

namespace weightcast {
namespace {

const Format* format_by_name(std::string_view name) {
  const auto named = std::ranges::find(formats(), lowercase(name), &Format::name);
  return named != formats().end() ? &*named : format_by_extension(fmt::format(".{}", name));
}

std::string written_formats() {
  std::vector<std::string> names;
  for (const Format& format : formats()) {
    if (format.writer == nullptr) continue;
    names.push_back(fmt::format("{} ({})", format.name, fmt::join(format.extensions, " ")));
  }
  for (const graphs::GraphFormat& format : graphs::graph_formats()) {
    names.push_back(fmt::format("{} ({})", format.name, format.extension));
  }
  return fmt::to_string(fmt::join(names, ", "));
}

}  // namespace

std::vector<std::string> written_format_names() {
  std::vector<std::string> names;
  for (const Format& format : formats()) {
    if (format.writer != nullptr) names.emplace_back(format.name);
  }
  for (const graphs::GraphFormat& format : graphs::graph_formats()) names.emplace_back(format.name);
  return names;
}

const Format& output_format(const std::filesystem::path& output, std::string_view name) {
  const Format* format = !name.empty() ? format_by_name(name)
                         : output.has_filename()
                             ? format_by_extension(path_text(output.extension()))
                             : &formats().front();
  if (format != nullptr && format->writer != nullptr) return *format;
  fail_choice(name, written_format_names(),
              "{}; weightcast writes {}, and a folder if the name ends in /",
              name.empty() ? "cannot tell a format to write from the name " + path_label(output)
                           : "cannot write the format " + quote(name),
              written_formats());
}

}  // namespace weightcast
