#include "diffusion/config.h"

#include "core/text/text.h"
#include "io/input.h"

namespace weightcast::diffusion {

std::optional<std::string> side_text(const Model& pipeline, const std::string& path) {
  for (const SideFile& file : pipeline.side_files) {
    if (file.path != path_from_text(path)) continue;
    return io::read_text(*memory_source(file.bytes.read_all()), pipeline.origin.path / file.path);
  }
  return std::nullopt;
}

std::string side_label(const Model& pipeline, const std::string& path) {
  return path_label(pipeline.origin.path / path_from_text(path));
}

Config::Config(const Model& pipeline, const std::string& path)
    : Config(side_label(pipeline, path), side_text(pipeline, path)) {}

Config::Config(std::string label, const std::optional<std::string>& text)
    : label_(std::move(label)), exists_(text.has_value()) {
  if (!text) return;
  values = located(label_, [&] { return parse_python_json(*text); });
  if (!values.is_object()) fail<FormatError>("{}: it is not a JSON object", label_);
}

std::size_t Config::count(std::string_view key, std::size_t fallback) const {
  constexpr std::size_t most = 1 << 20;
  const Json& value = (*this)[key];
  if (value.is_null()) return fallback;
  if (!value.is_number_integer() || value < 1 || value > most) refuse(key, "is not a count");
  return value;
}

void Config::refuse(std::string_view key, std::string_view why) const {
  constexpr std::size_t longest = 80;
  fail<UnsupportedError>("{}: {} = {} {}", label_, key,
                         printable(dump_json((*this)[key]).substr(0, longest)), why);
}

}  // namespace weightcast::diffusion
