#include "diffusion/timestep_type.h"

#include <algorithm>
#include <pugixml.hpp>
#include <span>
#include <sstream>

#include "runtime/ports.h"

namespace weightcast::diffusion {
namespace {

bool is_only_converted(const pugi::xml_node& net, const pugi::xml_node& layer, int depth) {
  constexpr int deepest = 8;
  const auto passes = [&](const pugi::xml_node& edge) {
    if (std::string_view(edge.attribute("from-layer").value()) != layer.attribute("id").value()) {
      return true;
    }
    const pugi::xml_node next =
        net.child("layers").find_child_by_attribute("id", edge.attribute("to-layer").value());
    const std::string_view op = next.attribute("type").value();
    if (op == "ShapeOf") return true;
    if (op == "Convert") return *next.child("data").attribute("destination_type").value() == 'f';
    const bool copies =
        op == "Broadcast" || op == "Reshape" || op == "Unsqueeze" || op == "Squeeze";
    return copies && edge.attribute("to-port").as_int(-1) == 0 && depth < deepest &&
           is_only_converted(net, next, depth + 1);
  };
  const auto edges = net.child("edges").children("edge");
  return std::all_of(edges.begin(), edges.end(), passes);
}

}  // namespace

bool make_timestep_a_float(LoadedGraph& unet) {
  pugi::xml_document xml;
  if (!xml.load_buffer(unet.graph.data(), unet.graph.size())) return false;
  const pugi::xml_node net = xml.child("net");
  // The inputs are listed in the order of their layers.
  const std::size_t index = runtime::input_index(unet.info, "timestep");
  std::size_t seen = 0;
  const pugi::xml_node input = net.child("layers").find_child([&](const pugi::xml_node& layer) {
    return std::string_view(layer.attribute("type").value()) == "Parameter" && seen++ == index;
  });
  if (!input || !is_only_converted(net, input, 0)) return false;

  input.child("data").attribute("element_type") = "f32";
  unet.info.inputs[index].type = "F32";
  std::ostringstream out;
  xml.save(out);
  const std::span<const std::byte> bytes = std::as_bytes(std::span<const char>(out.view()));
  unet.graph.assign(bytes.begin(), bytes.end());
  return true;
}

}  // namespace weightcast::diffusion
