// Reads an OpenVINO IR into a `Document`: its net, ports and metadata.

#include <algorithm>

#include "core/fail.h"
#include "core/limits.h"
#include "core/stored_tensor.h"
#include "core/text/pattern.h"
#include "core/text/text.h"
#include "formats/openvino/document.h"
#include "formats/openvino/openvino.h"
#include "formats/openvino/survey.h"

namespace weightcast::openvino {
namespace {

using graphs::none;

/// A comma inside a name is escaped with a backslash.
std::vector<std::string> split_at_commas(std::string_view text) {
  std::vector<std::string> items(text.empty() ? 0 : 1);
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == ',') {
      items.emplace_back();
    } else {
      items.back() += text.substr(i, 2) == "\\," ? text[++i] : text[i];
    }
  }
  return items;
}

Dimension dimension_of(std::string_view text) {
  static const Pattern range(R"((\d*\.\.\d*))");
  static const Pattern size(R"(^\s*\d+\s*$)");
  if (const auto found = range.groups_in(text)) return {std::nullopt, std::string(found->front())};
  if (!size.found_in(text)) return {};
  return {graphs::integers_in(text).front()};
}

const graphs::ElementType* type_called(std::string_view text) {
  // Ports have an older spelling of the types.
  std::string name = lowercase(text);
  if (name.starts_with("fp")) name.erase(1, 1);
  return graphs::openvino_type(name == "bool" ? "boolean" : name);
}

std::string type_name(std::string_view text) {
  const graphs::ElementType* type = type_called(text);
  return type == nullptr ? "" : std::string(type->name);
}

Port port_of(pugi::xml_node port, std::string_view names, std::string_view layer_name) {
  Port result{.type = type_name(port.attribute("precision").value()),
              .aliases = split_at_commas(names)};
  // Prefer the layer's own name, and then any name that is not a number. Converters add the numbers
  // that a tracer gave to values as aliases.
  const auto chosen = std::ranges::min_element(result.aliases, {}, [&](const std::string& name) {
    return std::pair(name != layer_name, name.find_first_not_of("0123456789") == std::string::npos);
  });
  result.name = chosen == result.aliases.end() ? layer_name : *chosen;
  if (chosen != result.aliases.end()) result.aliases.erase(chosen);
  std::vector<Dimension>& shape = result.shape.emplace();
  for (const pugi::xml_node each : port.children("dim")) {
    shape.push_back(dimension_of(each.child_value()));
  }
  return result;
}

Port input_of(pugi::xml_node layer) {
  const pugi::xml_node port = layer.child("output").child("port");
  Port result = port_of(port, port.attribute("names").value(), layer.attribute("name").value());
  const pugi::xml_node data = layer.child("data");
  if (const auto type = data.attribute("element_type")) result.type = type_name(type.value());
  if (const auto declared = data.attribute("shape")) {
    std::vector<Dimension> shape;
    for (const std::string& each : split_at_commas(declared.value())) {
      shape.push_back(dimension_of(each));
    }
    result.shape = shape;
    if (std::string_view(declared.value()) == "...") result.shape.reset();
  }
  return result;
}

/// pugixml reads any depth, but walking the tree takes stack.
void require_shallow(pugi::xml_node element, unsigned depth) {
  limits::check(depth, deepest_element, "nested element");
  for (const pugi::xml_node child : element.children()) require_shallow(child, depth + 1);
}

class NetBuilder {
 public:
  NetBuilder(Document& document, const graphs::GraphInput& input)
      : document_(document), net_(document.net), input_(input) {}

  void add_body(pugi::xml_node body, bool is_top) {
    made_.clear();
    fed_.clear();
    const auto layers = body.child("layers").children("layer");
    for (const pugi::xml_node layer : layers) {
      located("layer " + quote(layer.attribute("name").value()),
              [&] { add_outputs(layer, is_top); });
    }
    for (const pugi::xml_node edge : body.child("edges").children("edge")) {
      const auto from = made_.find({number_at(edge, "from-layer"), number_at(edge, "from-port")});
      if (from == made_.end()) {
        fail<FormatError>("an edge starts at port {} of layer {}, which is not there",
                          number_at(edge, "from-port"), number_at(edge, "from-layer"));
      }
      fed_[{number_at(edge, "to-layer"), number_at(edge, "to-port")}] = from->second;
    }
    for (const pugi::xml_node layer : layers) {
      add_node(layer);
      if (is_top) describe(layer);
    }
  }

 private:
  using PortId = std::pair<std::uint64_t, std::uint64_t>;
  struct Made {
    std::size_t edge;
    pugi::xml_node port;
  };

  static PortId id_of(pugi::xml_node layer, pugi::xml_node port) {
    return {number_at(layer, "id"), number_at(port, "id")};
  }

  SharedBytes range_of(pugi::xml_node data) {
    const std::string name = bin_name_for(input_.file_name);
    if (!document_.bin) document_.bin = input_.beside(name);
    const std::uint64_t offset = number_at(data, "offset");
    const std::uint64_t size = number_at(data, "size");
    located(quote(name), [&] { document_.bin->require(offset, size); });
    return slice(document_.bin, offset, size);
  }

  graphs::Constant constant_of(pugi::xml_node data) {
    const std::string_view type_text = data.attribute("element_type").value();
    const graphs::ElementType* type = graphs::openvino_type(type_text);
    if (type == nullptr) fail<UnsupportedError>("its element type {} is unknown", quote(type_text));
    const std::vector<std::int64_t> extents = graphs::integers_in(data.attribute("shape").value());
    const Shape shape(extents.begin(), extents.end());
    const SharedBytes bytes = range_of(data);
    const bool has_known_size = type->bits > 0 && !type->name.starts_with("OV_");
    if (type->bytes_for(shape) != bytes->size() && has_known_size) {
      fail<FormatError>("it has {}, but {} {} takes {}", counted(bytes->size(), "byte"), type->name,
                        shape_text(shape), type->bytes_for(shape));
    }
    return {type, shape,
            type->dtype ? stored_tensor(*type->dtype, shape, bytes, 0) : byte_tensor(bytes)};
  }

  void add_outputs(pugi::xml_node layer, bool is_top) {
    graphs::Edge edge{.name = layer.attribute("name").value(), .is_top_level = is_top};
    if (std::string_view(layer.attribute("type").value()) == "Const") {
      edge.constant = constant_of(layer.child("data"));
    } else if (has_range(layer.child("data"))) {
      range_of(layer.child("data"));
    }
    for (const pugi::xml_node port : layer.child("output").children("port")) {
      edge.type = type_called(port.attribute("precision").value());
      if (!made_.try_emplace(id_of(layer, port), Made{net_.add(edge), port}).second) {
        fail<FormatError>("another layer has its id");
      }
    }
  }

  void add_node(pugi::xml_node layer) {
    graphs::Node node{layer.attribute("name").value(), layer.attribute("type").value()};
    for (const pugi::xml_attribute attribute : layer.child("data").attributes()) {
      node.attributes.emplace(attribute.name(), attribute.value());
    }
    for (const pugi::xml_node port : layer.child("input").children("port")) {
      const auto found = fed_.find(id_of(layer, port));
      node.inputs.push_back(found == fed_.end() ? none : found->second.edge);
    }
    for (const pugi::xml_node port : layer.child("output").children("port")) {
      node.outputs.push_back(made_.at(id_of(layer, port)).edge);
    }
    net_.add(std::move(node));
  }

  void describe(pugi::xml_node layer) {
    GraphInfo& info = document_.info;
    static const Pattern standard(R"(^opset(\d{1,4})$)");
    if (const auto version = standard.groups_in(layer.attribute("version").value())) {
      const auto number = static_cast<std::uint64_t>(graphs::integers_in(version->front()).front());
      info.opsets[""] = std::max(info.opsets[""], number);
    }
    const std::string_view type = layer.attribute("type").value();
    if (type == "Parameter") info.inputs.push_back(input_of(layer));
    if (type != "Result") return;
    const auto source = fed_.find(id_of(layer, layer.child("input").child("port")));
    if (source == fed_.end()) {
      fail<FormatError>("nothing feeds the output {}", quote(layer.attribute("name").value()));
    }
    const pugi::xml_node port = source->second.port;
    const pugi::xml_attribute own = layer.attribute("output_names");
    info.outputs.push_back(port_of(port, (own.empty() ? port.attribute("names") : own).value(),
                                   net_.edges[source->second.edge].name));
  }

  Document& document_;
  graphs::Net& net_;
  const graphs::GraphInput& input_;
  std::map<PortId, Made> made_;
  std::map<PortId, Made> fed_;
};

void describe_model(Document& document) {
  const pugi::xml_node net = document.xml.child("net");
  GraphInfo& info = document.info;
  info.ir_version = number_at(net, "version");
  if (info.ir_version != 10 && info.ir_version != 11) {
    fail<UnsupportedError>("it is IR version {}, and weightcast reads 10 and 11", info.ir_version);
  }
  for (const auto& [key, element] : metadata_in(net)) {
    document.metadata[key] = std::string(element.attribute("value").value());
  }
  const std::string version = text_at(document.metadata, "Runtime_version");
  const std::string older = net.child("meta_data").child("MO_version").attribute("value").value();
  if (!version.empty() || !older.empty()) {
    info.producer = "OpenVINO " + (version.empty() ? older : version);
  }
  info.transformers_version = text_at(document.metadata, "optimum/transformers_version");
  const auto factor = document.metadata.find("runtime_options/ACTIVATIONS_SCALE_FACTOR");
  if (factor != document.metadata.end()) info.activations_scale_factor = to_text(factor->second);
}

}  // namespace

std::vector<pugi::xml_node> bodies_of(const pugi::xml_document& xml) {
  std::vector<pugi::xml_node> bodies{xml.child("net")};
  for (std::size_t i = 0; i < bodies.size(); ++i) {
    for (const pugi::xml_node layer : bodies[i].child("layers").children("layer")) {
      for (const pugi::xml_node child : layer.children()) {
        if (!child.child("layers").empty()) bodies.push_back(child);
      }
    }
  }
  return bodies;
}

std::uint64_t number_at(pugi::xml_node element, const char* attribute) {
  const std::string_view text = element.attribute(attribute).value();
  const std::vector<std::int64_t> numbers = graphs::integers_in(text);
  if (numbers.size() != 1 || numbers.front() < 0) {
    fail<FormatError>("the {} of a <{}> is {}", attribute, printable(element.name()), quote(text));
  }
  return static_cast<std::uint64_t>(numbers.front());
}

bool has_range(pugi::xml_node data) {
  return !data.attribute("offset").empty() && !data.attribute("size").empty();
}

std::string bin_name_for(const std::string& xml_name) {
  return path_text(path_from_text(xml_name).replace_extension(".bin"));
}

bool recognises(std::string_view head) {
  static const Pattern start(R"(^(\xEF\xBB\xBF)?\s*(<\?xml.*?\?>\s*)?(<!--.*?-->\s*)*<net[\s>])");
  return start.found_in(head);
}

std::shared_ptr<graphs::GraphFile> read(const graphs::GraphInput& input) {
  auto document = std::make_shared<Document>();
  const std::string text = surveyed_xml(*input.bytes);
  const pugi::xml_parse_result parsed = document->xml.load_buffer(
      text.data(), text.size(), pugi::parse_default | pugi::parse_comments);
  if (!parsed) {
    fail<FormatError>("the XML is damaged or truncated at byte {}: {}", parsed.offset,
                      lowercase(parsed.description()));
  }
  require_shallow(document->xml, 0);
  describe_model(*document);
  NetBuilder builder(*document, input);
  for (const pugi::xml_node body : bodies_of(document->xml)) {
    builder.add_body(body, body == document->xml.child("net"));
  }
  graphs::check_limits(document->net,
                       input.bytes->size() + (document->bin ? document->bin->size() : 0));
  return document;
}

}  // namespace weightcast::openvino
