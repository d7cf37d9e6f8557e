#include "open/folders/file_names.h"

#include <algorithm>
#include <array>

#include "core/fail.h"
#include "core/text/pattern.h"
#include "formats/table.h"

namespace weightcast {
namespace {

constexpr std::array<std::string_view, 6> usual_stems{
    "model",       "pytorch_model",          "diffusion_pytorch_model",
    "model_state", "diffusion_paddle_model", "adapter_model"};

std::string_view stem_of(std::string_view base) { return base.substr(0, base.find('.')); }

}  // namespace

bool FileName::has_usual_stem() const { return std::ranges::count(usual_stems, stem_of(base)) > 0; }

bool FileName::is_adapter() const { return stem_of(base) == "adapter_model"; }

std::string_view FileName::variant() const {
  const std::size_t dot = base.find('.');
  return has_usual_stem() && dot != std::string::npos ? std::string_view(base).substr(dot + 1) : "";
}

std::string FileName::shard_name(std::size_t number, std::size_t count) const {
  return fmt::format("{}-{:05}-of-{:05}{}", base, number, count, extension);
}

std::string FileName::index_name() const {
  if (variant().empty()) return base + extension + ".index.json";
  return fmt::format("{}{}.index.{}.json", stem_of(base), extension, variant());
}

std::optional<FileName> parse_file_name(std::string_view name) {
  static const Pattern index(R"(^(.+)(\.\w+)\.index(\.[\w-]+)?\.json$)");
  static const Pattern older_index(R"(^(.+)(\.\w+)(\.[\w-]+)\.index\.json$)");
  static const Pattern shard(R"(^(.+)-(\d{1,6})-of-(\d{1,6})(\.[\w-]+)?(\.\w+)$)");
  static const Pattern single(R"(^(.+)(\.\w+)$)");

  for (const Pattern* pattern : {&index, &older_index}) {
    const auto parts = pattern->groups_in(name);
    if (parts && format_by_extension((*parts)[1]) != nullptr) {
      return FileName{fmt::format("{}{}", (*parts)[0], (*parts)[2]), std::string((*parts)[1]),
                      true};
    }
  }
  const auto whole = single.groups_in(name);
  if (!whole || format_by_extension(whole->back()) == nullptr) return std::nullopt;
  if (const auto parts = shard.groups_in(name)) {
    const std::size_t number = std::stoul(std::string((*parts)[1]));
    const std::size_t count = std::stoul(std::string((*parts)[2]));
    if (number >= 1 && number <= count) {
      return FileName{fmt::format("{}{}", (*parts)[0], (*parts)[3]), std::string(whole->back()),
                      false, number, count};
    }
  }
  return FileName{std::string(whole->front()), std::string(whole->back())};
}

bool is_training_state(std::string_view name) {
  static const Pattern training_state(
      R"(^(optimizer|scheduler|scaler|training_args|rng_state|random_states|openvino_)[\w.-]*$)");
  return training_state.found_in(name);
}

}  // namespace weightcast
