// As in json_reports.cpp, the fields are a promise to scripts.

#include "commands/lora_reports.h"

#include "core/text/text.h"

namespace weightcast {
namespace {

Json json_of(const std::vector<Skipped>& skipped) {
  Json list = Json::array();
  for (const auto& [module, reason] : skipped) {
    list.push_back({{"module", module}, {"reason", reason}});
  }
  return list;
}

template <typename Number>
Json counts_of(const std::map<Number, std::uint64_t>& counts, const char* name) {
  Json list = Json::array();
  for (const auto& [value, modules] : counts) list.push_back({{name, value}, {"modules", modules}});
  return list;
}

}  // namespace

Json json_of(const LoraDescription& description) {
  return {{"dialect", or_null(description.dialect)},
          {"family", or_null(description.family)},
          {"components", description.components},
          {"algorithms", description.algorithms},
          {"ranks", counts_of(description.ranks, "rank")},
          {"scales", counts_of(description.scales, "scale")},
          {"trigger_words", description.trigger_words},
          {"problem", or_null(description.problem)}};
}

Json json_of(const MergeReport& report) {
  return {{"path", path_text(report.lora)},
          {"strength", report.strength},
          {"text_strength", report.text_strength},
          {"applied", report.applied},
          {"skipped", json_of(report.skipped)}};
}

std::string to_json(const LoraReport& report) {
  Json modules = Json::array();
  for (const WrittenModule& module : report.modules) {
    modules.push_back({{"name", module.name},
                       {"algorithm", module.algorithm},
                       {"rank", module.rank},
                       {"relative_error", module.relative_error}});
  }
  return dump_json({{"output", path_text(report.output)},
                    {"bytes", report.bytes},
                    {"dialect", report.dialect},
                    {"family", or_null(report.family)},
                    {"modules", modules},
                    {"skipped", json_of(report.skipped)},
                    {"notes", report.notes},
                    {"relative_error", report.relative_error},
                    {"rounding_error", report.rounding_error}},
                   2);
}

}  // namespace weightcast
