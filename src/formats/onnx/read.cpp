// Reads an ONNX file into a `Document`: its net, ports, operator sets and metadata.

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "core/derived_tensors.h"
#include "core/fail.h"
#include "core/text/pattern.h"
#include "core/text/text.h"
#include "formats/onnx/document.h"
#include "formats/onnx/onnx.h"
#include "formats/onnx/tensors.h"
#include "formats/protobuf.h"

namespace weightcast::onnx {
namespace {

using graphs::none;
using protobuf::Message;

Port port_of(const Field& field) {
  const Message value(field.bytes);
  Port port{std::string(value.bytes(of_value::name))};
  const Message type = value.message(of_value::type);
  for (const auto& [number, name] : {std::pair{of_type::sequence, "SEQUENCE"},
                                     {of_type::map, "MAP"},
                                     {of_type::sparse, "SPARSE"},
                                     {of_type::optional, "OPTIONAL"}}) {
    if (!type.messages(number).empty()) port.type = name;
  }
  const Message tensor = type.message(of_type::tensor);
  if (const auto* element = graphs::onnx_type(tensor.integer(of_type::element))) {
    port.type = element->name;
  }
  if (tensor.messages(of_type::shape).empty()) return port;
  std::vector<Dimension>& shape = port.shape.emplace();
  for (const Message& each : tensor.message(of_type::shape).messages(of_type::dimension)) {
    Dimension& dimension =
        shape.emplace_back(std::nullopt, std::string(each.bytes(of_type::symbol)));
    const std::vector<std::uint64_t> sizes = each.integers(of_type::size);
    // Some exporters write -1 for what they leave open.
    if (!sizes.empty() && static_cast<std::int64_t>(sizes.back()) >= 0) {
      dimension.size = sizes.back();
    }
  }
  return port;
}

std::pair<std::string, std::string> entry_of(const Field& field) {
  const Message entry(field.bytes);
  return {std::string(entry.bytes(of_entry::key)), std::string(entry.bytes(of_entry::value))};
}

/// Fills the net, and records in each node's and initializer's field its index in the net.
class NetBuilder {
 public:
  explicit NetBuilder(Document& document) : document_(document), net_(document.net) {}

  void add_graph(Field& graph) {
    scopes_.emplace_back();
    for (Field& field : graph.fields) {
      if (field.kind == Kind::tensor) {
        field.index = define(field.text(of_tensor::name));
        if (field.index == none) fail<FormatError>("an initializer has no name");
        net_.edges[field.index].constant = *field.constant;
        net_.edges[field.index].is_top_level = scopes_.size() == 1;
      } else if (field.kind == Kind::sparse && field.find(of_sparse::values) != nullptr) {
        document_.unreadable.push_back(
            {std::string(field.find(of_sparse::values)->text(of_tensor::name)),
             unreadable(DType::F32, {0}, "it is sparse, which weightcast does not decode")});
      }
    }
    for (const Field& field : graph.fields) {
      if (field.number != of_graph::input) continue;
      const std::string name(Message(field.bytes).bytes(of_value::name));
      if (!scopes_.back().contains(name)) define(name);
    }
    add_nodes(graph);
    for (const Field& field : graph.fields) {
      if (field.number == of_graph::output) mark_output(Message(field.bytes).bytes(of_value::name));
    }
    scopes_.pop_back();
  }

  void add_function(Field& function) {
    is_in_function_ = true;
    scopes_.emplace_back();
    add_nodes(function);
    scopes_.pop_back();
  }

 private:
  std::size_t define(std::string_view name) {
    if (name.empty()) return none;
    const auto [entry, is_new] = scopes_.back().try_emplace(std::string(name), net_.edges.size());
    if (!is_new) fail<FormatError>("two values are named {}", quote(name));
    return net_.add(graphs::Edge{entry->first});
  }

  std::size_t look_up(std::string_view name) const {
    for (const auto& scope : std::views::reverse(scopes_)) {
      if (const auto found = scope.find(std::string(name)); found != scope.end()) {
        return found->second;
      }
    }
    return none;
  }

  void mark_output(std::string_view name) {
    if (const std::size_t edge = look_up(name); edge != none) net_.edges[edge].is_output = true;
  }

  /// Runtimes take nodes in any order, so every output is known before any input is looked up.
  void add_nodes(Field& graph) {
    std::vector<std::pair<Field*, graphs::Node>> nodes;
    for (Field& field : graph.fields) {
      if (field.kind != Kind::node) continue;
      graphs::Node node{.name = std::string(field.text(of_node::name)),
                        .op = std::string(field.text(of_node::op)),
                        .domain = std::string(field.text(of_node::domain)),
                        .is_in_function = is_in_function_};
      if (node.domain == "ai.onnx") node.domain.clear();
      for (const Field& part : field.fields) {
        if (part.number == of_node::output) node.outputs.push_back(define(part.bytes));
      }
      nodes.emplace_back(&field, std::move(node));
    }
    for (auto& [field, node] : nodes) {
      for (Field& part : field->fields) {
        if (part.number == of_node::input) node.inputs.push_back(look_up(part.bytes));
        if (part.number == of_node::metadata) node.attributes.insert(entry_of(part));
        if (part.kind == Kind::attribute) add_attribute(part, node);
      }
      field->index = net_.add(std::move(node));
    }
  }

  void add_attribute(Field& attribute, graphs::Node& node) {
    const std::string name(attribute.text(of_attribute::name));
    std::vector<std::uint64_t> numbers = attribute.values(of_attribute::integers);
    const std::uint64_t type = attribute.value(of_attribute::type);
    const bool is_scalar = type == of_attribute::type_integer;
    if (is_scalar) numbers = {attribute.value(of_attribute::integer)};
    const std::vector<std::int64_t> integers(numbers.begin(), numbers.end());
    if (!integers.empty()) node.attributes[name] = fmt::to_string(fmt::join(integers, ","));

    for (Field& part : attribute.fields) {
      if (part.kind == Kind::graph) add_graph(part);
    }
    if (node.op != "Constant" || node.outputs.size() != 1 || node.outputs.front() == none) return;
    std::optional<graphs::Constant>& constant = net_.edges[node.outputs.front()].constant;
    if (const Field* tensor = attribute.find(of_attribute::tensor); tensor && tensor->constant) {
      constant = *tensor->constant;
    } else if (!integers.empty()) {
      const auto bytes = std::as_bytes(std::span(integers));
      const Shape shape = is_scalar ? Shape{} : Shape{integers.size()};
      constant = {&graphs::type_named("I64"), shape,
                  Tensor::from_bytes(DType::I64, shape, {bytes.begin(), bytes.end()})};
    }
  }

  Document& document_;
  graphs::Net& net_;
  std::vector<std::unordered_map<std::string, std::size_t>> scopes_;
  bool is_in_function_ = false;
};

void describe_ports(const Field& graph, GraphInfo& info) {
  std::set<std::string_view> initializers;
  for (const Field& field : graph.fields) {
    if (field.kind == Kind::tensor) initializers.insert(field.text(of_tensor::name));
  }
  for (const Field& field : graph.fields) {
    if (field.number == of_graph::output) info.outputs.push_back(port_of(field));
    if (field.number != of_graph::input) continue;
    Port port = port_of(field);
    port.is_optional = initializers.contains(port.name);
    // Before IR 4 every initializer had to be listed as an input, and none could be fed.
    if (!port.is_optional || info.ir_version >= 4) info.inputs.push_back(std::move(port));
  }
}

void describe_model(Document& document) {
  const Field& model = document.model;
  GraphInfo& info = document.info;
  info.ir_version = model.value(of_model::ir_version);
  info.producer = model.text(of_model::producer);
  if (const auto version = model.text(of_model::producer_version); !version.empty()) {
    info.producer += fmt::format(" {}", version);
  }
  for (const Field& field : model.fields) {
    if (field.number == of_model::metadata) document.metadata.insert(entry_of(field));
    if (field.number != of_model::opset) continue;
    const Message opset(field.bytes);
    const std::string_view domain = opset.bytes(of_opset::domain);
    info.opsets[std::string(domain == "ai.onnx" ? "" : domain)] = opset.integer(of_opset::version);
  }
  // The operator sets come after the graph, so a file can be cut off between whole fields.
  if (info.opsets.empty() && info.ir_version >= 3) {
    fail<FormatError>("it names no operator set; the file is probably truncated");
  }
  info.transformers_version = text_at(document.metadata, "transformers_version");
}

}  // namespace

bool recognises(std::string_view head) {
  // The IR version, then the tag of any other field of a model.
  static const Pattern start(R"(^\x08[\x01-\x3F][\x12\x1A\x22\x28\x32\x3A\x42\x72])");
  return start.found_in(head);
}

std::shared_ptr<graphs::GraphFile> read(const graphs::GraphInput& input) {
  auto document = std::make_shared<Document>();
  std::set<SharedBytes> files{input.bytes};
  const Beside beside = [&](const std::string& name) {
    return *files.insert(input.beside(name)).first;
  };
  document->model = parse(input.bytes, Kind::model, [&](Field& tensor, const Payloads& payloads) {
    finish_tensor(tensor, payloads, beside);
  });
  std::vector<Field>& fields = document->model.fields;
  if (const auto count = std::ranges::count(fields, Kind::graph, &Field::kind); count != 1) {
    fail<FormatError>("it holds {}, where an ONNX model has one",
                      counted(static_cast<std::uint64_t>(count), "graph"));
  }
  describe_model(*document);
  Field& graph = *std::ranges::find(fields, Kind::graph, &Field::kind);
  describe_ports(graph, document->info);
  NetBuilder builder(*document);
  builder.add_graph(graph);
  for (Field& field : fields) {
    if (field.kind == Kind::function) builder.add_function(field);
  }
  std::uint64_t stored = 0;
  for (const SharedBytes& file : files) stored += file->size();
  graphs::check_limits(document->net, stored);
  return document;
}

}  // namespace weightcast::onnx
