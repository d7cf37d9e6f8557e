#include "diffusion/embeddings.h"

#include <algorithm>
#include <cmath>

#include "core/derived_tensors.h"
#include "core/text/text.h"
#include "graphs/graph.h"
#include "weightcast/values.h"

namespace weightcast::diffusion {
namespace {

struct Table {
  /// The index of the encoder's graph in the pipeline.
  std::size_t graph;
  std::string encoder;
  std::string name;
  /// In F32: the table as it was, and then what is added.
  std::vector<Tensor> pieces;
  Shape shape;
  std::vector<std::string> words{};
};

std::vector<Table> tables_in(const Model& pipeline) {
  std::vector<Table> tables;
  for (const std::string encoder : {"text_encoder", "text_encoder_2"}) {
    for (std::size_t i = 0; i < pipeline.origin.graphs.size(); ++i) {
      if (pipeline.origin.graphs[i]->info.part != encoder) continue;
      const NamedTensor* found = find_token_table(pipeline, encoder);
      if (found == nullptr) {
        fail<UnsupportedError>("the {} has no token_embedding.weight to add an embedding to",
                               encoder);
      }
      tables.push_back(
          {i, encoder, found->name, {recode(found->tensor, DType::F32)}, found->tensor.shape()});
    }
  }
  return tables;
}

NewToken append(const std::string& word, const Tensor& vectors, Table& table) {
  if (vectors.shape().size() != 2 || vectors.shape()[1] != table.shape[1] ||
      vectors.elements() == 0) {
    fail<UsageError>(
        "its vectors are {}, and those of the {} have {} numbers; it is for another family",
        shape_text(vectors.shape()), table.encoder, table.shape[1]);
  }
  if (!std::ranges::all_of(to_floats(vectors), [](float value) { return std::isfinite(value); })) {
    fail<ValueError>("it holds NaN or infinity");
  }
  NewToken token{table.encoder, word, {}};
  for (std::uint64_t i = 0; i < vectors.shape()[0]; ++i) {
    token.ids.push_back(static_cast<std::int64_t>(table.shape[0]++));
  }
  table.pieces.push_back(recode(vectors, DType::F32));
  table.words.push_back(word);
  return token;
}

/// Picks the table of the vectors' width that lacks the word, since SDXL's two halves of an
/// embedding may come in a file each.
Table& table_for(const std::string& word, const Tensor& vectors, std::vector<Table>& tables) {
  const auto found = std::ranges::find_if(tables, [&](const Table& table) {
    return !vectors.shape().empty() && vectors.shape().back() == table.shape[1] &&
           std::ranges::count(table.words, word) == 0;
  });
  return found != tables.end() ? *found : tables.front();
}

/// A graph refuses a weight of another shape than its operand's, so the operand grows too. Nothing
/// else in the graph depends on how many rows a Gather has to choose from.
Model with_table(const Model& pipeline, const Table& table) {
  const Tensor grown = concatenated(table.pieces, table.shape);
  Model result = pipeline.without_tensors();
  auto graph = std::make_shared<Graph>(*pipeline.origin.graphs[table.graph]);
  for (graphs::Binding& binding : graph->bindings) {
    if (graph->prefix + binding.listed.name != table.name) continue;
    binding.operand.shape = table.shape;
    binding.operand.value =
        unreadable(binding.operand.value.dtype(), table.shape, "the model has its values");
  }
  result.origin.graphs[table.graph] = std::move(graph);
  for (const NamedTensor& entry : pipeline.tensors()) {
    result.add(entry.name, entry.name == table.name ? grown : entry.tensor);
  }
  return result;
}

}  // namespace

std::vector<NewToken> grow_tables(Model& pipeline, std::span<const Embedding> embeddings,
                                  const Context& context) {
  if (embeddings.empty()) return {};
  std::vector<Table> tables = tables_in(pipeline);
  std::vector<NewToken> tokens;
  for (const Embedding& embedding : embeddings) {
    located("embedding " + quote(embedding.token), [&] {
      const std::size_t count = embedding.vectors.size();
      if (count > tables.size()) {
        fail<UsageError>("it is for {}, and the pipeline has {}", counted(count, "text encoder"),
                         tables.size());
      }
      for (std::size_t i = 0; i < count; ++i) {
        const Tensor& vectors = embedding.vectors[i];
        tokens.push_back(
            append(embedding.token, vectors,
                   count > 1 ? tables[i] : table_for(embedding.token, vectors, tables)));
      }
    });
  }
  for (const Table& table : tables) {
    for (const NewToken& token : tokens) {
      if (std::ranges::count(table.words, token.word) > 0) continue;
      context.warn(fmt::format("embedding {} has nothing for the {}, which reads it as plain text",
                               quote(token.word), table.encoder));
    }
    if (!table.words.empty()) pipeline = with_table(pipeline, table);
  }
  return tokens;
}

const NamedTensor* find_token_table(const Model& pipeline, const std::string& encoder) {
  const auto found = std::ranges::find_if(pipeline.tensors(), [&](const NamedTensor& entry) {
    return entry.name.starts_with(encoder + "/") && entry.tensor.shape().size() == 2 &&
           entry.name.ends_with("token_embedding.weight");
  });
  return found == pipeline.tensors().end() ? nullptr : &*found;
}

}  // namespace weightcast::diffusion
