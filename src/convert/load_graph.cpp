#include "convert/load_graph.h"

#include <algorithm>

#include "core/fail.h"
#include "core/place.h"
#include "core/text/text.h"
#include "graphs/exports.h"
#include "graphs/store.h"
#include "io/chunk_pass.h"
#include "io/relay.h"
#include "open/open_graph.h"

namespace weightcast {
namespace {

const Graph& find_graph(const Model& model, std::string_view part) {
  const auto& all = model.origin.graphs;
  require_graph(model.origin);
  for (const auto& graph : all) {
    if (graph->info.part == part) return *graph;
  }
  const std::vector<std::string> parts = graphs::parts_with_weights(model.origin);
  if (part.empty() && parts.size() < 2) return *all.front();
  fail<UsageError>("{} has {}; pick one of {}", path_label(model.origin.path),
                   part.empty() ? "several graphs" : "no graph " + quote(part),
                   fmt::join(parts, ", "));
}

std::vector<std::vector<std::byte>> in_memory(const graphs::GraphLayout& layout,
                                              const std::filesystem::path& source,
                                              const Context& context) {
  std::vector<std::vector<std::byte>> files;
  Workspace own;
  for (const PlannedFile& file : layout.files) {
    const std::span<std::byte> bytes = files.emplace_back(file.bytes);
    for (const Piece& piece : file.pieces) {
      piece.bytes.read({0, piece.bytes.elements()}, bytes.subspan(piece.offset), own);
    }
  }
  std::vector<ChunkedTensor> to_read;
  for (const PlannedTensor& planned : layout.tensors) {
    to_read.push_back(chunked(planned.tensor, planned.name));
  }
  const auto read = [&](std::size_t i, Range range, Workspace& workspace) {
    const PlannedTensor& planned = layout.tensors[i];
    const std::uint64_t offset =
        planned.place.offset + byte_size(planned.tensor.dtype(), range.first);
    on_tensor(source, planned.name, [&] {
      planned.tensor.read(range, std::span(files[planned.file]).subspan(offset), workspace);
    });
  };
  io::run(chunk_job("loading", to_read, read, source), context);
  return files;
}

LoadedGraph load(const Graph& graph, const Model& model, bool in_f32, const Context& context) {
  const io::AmbientContext ambient(context);  // Reading a tensor can set off a download.
  graphs::GraphLayout layout =
      graphs::lay_out(graph, model, graphs::GraphTypes({}),
                      {.file_name = fmt::format("model{}", graph.format->extension),
                       .in_one_file = true,
                       .in_f32 = in_f32});
  std::vector<std::vector<std::byte>> files;
  try {
    files = in_memory(layout, graph.info.path, context);
  } catch (const ValueError& error) {
    // The error advises options that only `convert` has, so the new one says where to use them.
    fail<ValueError>("{}. That takes 'weightcast convert GRAPH OUT --weights MODEL'; then run OUT",
                     error.what());
  }
  LoadedGraph loaded{
      .info = graph.info, .graph = std::move(files.back()), .notes = std::move(layout.notes)};
  if (files.size() > 1) {
    loaded.data = std::move(files.front());
    loaded.data_name = path_text(layout.files.front().path);
  }
  return loaded;
}

}  // namespace

bool is_refilled(const Model& graphs, std::string_view part) {
  return graphs::has_new_weights(find_graph(graphs, part), graphs);
}

LoadedGraph load_graph(const Model& graphs, std::string_view part, const Context& context) {
  return load(find_graph(graphs, part), graphs, false, context);
}

std::optional<GraphInfo> info_in_f32(const Model& graphs, std::string_view part) {
  const Graph& graph = find_graph(graphs, part);
  if (graph.info.format != "onnx" || !graphs::computes_in_half(graph)) return std::nullopt;
  GraphInfo info = graph.info;
  for (std::vector<Port>* ports : {&info.inputs, &info.outputs}) {
    for (Port& port : *ports) {
      if (port.type == "F16" || port.type == "BF16") port.type = "F32";
    }
  }
  return info;
}

LoadedGraph load_in_f32(const Model& graphs, std::string_view part, const Context& context) {
  const std::optional<GraphInfo> info = info_in_f32(graphs, part);
  LoadedGraph loaded = load(find_graph(graphs, part), graphs, info.has_value(), context);
  if (info) loaded.info = *info;
  return loaded;
}

}  // namespace weightcast
