// Lists and filters the metadata in an IR's rt_info. A key is either an element's tag or the name
// attribute of an <info> element.

#include "formats/openvino/document.h"

namespace weightcast::openvino {
namespace {

void add_entries(pugi::xml_node parent, const std::string& path,
                 std::vector<std::pair<std::string, pugi::xml_node>>& entries) {
  for (const pugi::xml_node child : parent.children()) {
    const bool is_named = std::string_view(child.name()) == "info";
    const std::string key = path + (is_named ? child.attribute("name").value() : child.name());
    add_entries(child, key + "/", entries);
    if (!child.attribute("value").empty()) entries.emplace_back(key, child);
  }
}

}  // namespace

std::vector<std::pair<std::string, pugi::xml_node>> metadata_in(pugi::xml_node net) {
  std::vector<std::pair<std::string, pugi::xml_node>> entries;
  add_entries(net.child("rt_info"), "", entries);
  return entries;
}

void filter_metadata(pugi::xml_node net, const graphs::TextFilter& keep) {
  // An element comes after those inside it, so removing it leaves no handle dangling.
  for (const auto& [key, element] : metadata_in(net)) {
    pugi::xml_attribute value = element.attribute("value");
    if (const std::optional<std::string> kept = keep(key, value.value())) {
      value.set_value(kept->c_str());
    } else {
      element.parent().remove_child(element);
    }
  }
}

}  // namespace weightcast::openvino
