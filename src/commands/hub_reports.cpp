// The documents that pull, push and card print with --json. Their fields are a promise to scripts.

#include "core/text/json.h"
#include "core/text/text.h"
#include "weightcast/hub.h"

namespace weightcast {
namespace {

Json describe(const std::vector<HubFile>& files) {
  Json list = Json::array();
  for (const HubFile& file : files) {
    list.push_back({{"path", file.path}, {"bytes", file.bytes}, {"transferred", file.transferred}});
  }
  return list;
}

}  // namespace

std::string to_json(const Pulled& pulled) {
  return dump_json({{"repository", pulled.repository},
                    {"commit", pulled.commit},
                    {"path", path_text(pulled.path)},
                    {"files", describe(pulled.files)},
                    {"notes", pulled.notes}},
                   report_indent);
}

std::string to_json(const Pushed& pushed) {
  return dump_json({{"repository", pushed.repository},
                    {"url", pushed.url},
                    {"commit", pushed.commit.empty() ? Json() : Json(pushed.commit)},
                    {"files", describe(pushed.files)},
                    {"left_out", pushed.left_out},
                    {"deleted", pushed.deleted},
                    {"notes", pushed.notes}},
                   report_indent);
}

std::string to_json(const Card& card) {
  return dump_json({{"path", path_text(card.path)}, {"text", card.text}, {"notes", card.notes}},
                   report_indent);
}

}  // namespace weightcast
