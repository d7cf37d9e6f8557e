#pragma once

// An opened OpenVINO IR, and the XML helpers that its reader and writer share.

#include <pugixml.hpp>
#include <string>
#include <vector>

#include "formats/graph/graph_file.h"

namespace weightcast::openvino {

class Document final : public graphs::GraphFile {
 public:
  graphs::GraphLayout lay_out(const graphs::Edits& edits, const std::string& file_name,
                              bool in_one_file) const override;

  pugi::xml_document xml;
  /// Null if no layer has a range in it.
  SharedBytes bin;
};

/// The elements that hold layers and edges: the net, then the bodies of loops and branches. The
/// nodes of the net are their layers, in this order.
std::vector<pugi::xml_node> bodies_of(const pugi::xml_document& xml);

/// Throws `FormatError` unless the attribute is one number that is not negative.
std::uint64_t number_at(pugi::xml_node element, const char* attribute);

/// Whether a layer's <data> refers to a range of the bin, as that of a Const does.
bool has_range(pugi::xml_node data);

std::string bin_name_for(const std::string& xml_name);

/// The elements of the net's rt_info that have a value, under keys such as "optimum/nncf_version".
std::vector<std::pair<std::string, pugi::xml_node>> metadata_in(pugi::xml_node net);

void filter_metadata(pugi::xml_node net, const graphs::TextFilter& keep);

}  // namespace weightcast::openvino
