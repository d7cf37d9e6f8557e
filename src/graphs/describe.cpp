// What an export is for, and which of optimum's classes loads it.

#include <algorithm>
#include <array>

#include "core/fail.h"
#include "core/text/json.h"
#include "core/text/pattern.h"
#include "core/text/text.h"
#include "graphs/graph.h"

namespace weightcast {
namespace {

struct Task {
  /// A pattern over the signs of an export: "part:NAME", "in:NAME", "out:NAME", "class:NAME" and
  /// "timm".
  const char* signs;
  std::string_view task;
  std::string_view loader;
};

/// The first that matches wins. A graph's outputs come before the class in its config, which is
/// the checkpoint's and may have a head that was not exported.
constexpr auto tasks = std::to_array<Task>({
    {"part:prompt_encoder_mask_decoder", "feature-extraction", "SamModel"},
    {"part:(language_model|vision_embeddings_model)", "image-text-to-text",
     "ModelForVisualCausalLM"},
    {"part:encoder_model .*in:input_features", "automatic-speech-recognition",
     "ModelForSpeechSeq2Seq"},
    {"part:encoder_model .*in:flattened_patches", "image-to-text", "ModelForPix2Struct"},
    {"part:encoder_model .*in:pixel_values", "image-to-text", "ModelForVision2Seq"},
    {"part:encoder_model", "text2text-generation", "ModelForSeq2SeqLM"},
    {"timm", "image-classification", "ModelForImageClassification"},
    {"out:start_logits", "question-answering", "ModelForQuestionAnswering"},
    {"out:logits_per_image", "zero-shot-image-classification",
     "ModelForZeroShotImageClassification"},
    {"out:(last_hidden_state|token_embeddings|sentence_embedding)", "feature-extraction",
     "ModelForFeatureExtraction"},
    {R"(class:\w+(ForCausalLM|LMHeadModel))", "text-generation", "ModelForCausalLM"},
    {R"(class:\w+ForMaskedLM)", "fill-mask", "ModelForMaskedLM"},
    {R"(in:input_(values|features) .*class:\w+For(Sequence|Audio)Classification)",
     "audio-classification", "ModelForAudioClassification"},
    {R"(class:\w+ForSequenceClassification)", "text-classification",
     "ModelForSequenceClassification"},
    {R"(class:\w+ForTokenClassification)", "token-classification", "ModelForTokenClassification"},
    {R"(class:\w+ForMultipleChoice)", "multiple-choice", "ModelForMultipleChoice"},
    {R"(class:\w+ForImageClassification\w*)", "image-classification",
     "ModelForImageClassification"},
    {R"(class:\w+ForSemanticSegmentation)", "semantic-segmentation",
     "ModelForSemanticSegmentation"},
    {R"(class:\w+ForCTC)", "automatic-speech-recognition", "ModelForCTC"},
    {R"(class:\w+ForXVector)", "audio-xvector", "ModelForAudioXVector"},
    {R"(class:\w+ForAudioFrameClassification)", "audio-frame-classification",
     "ModelForAudioFrameClassification"},
});

constexpr auto pipeline_tasks = std::to_array<std::pair<const char*, std::string_view>>({
    {"Inpaint|Fill", "inpainting"},
    {"Img2Img|Pix2Pix|Upscale", "image-to-image"},
    {"LTX|Video|Wan", "text-to-video"},
    {"", "text-to-image"},
});

/// The classes that only one of the two libraries has.
constexpr std::array<std::string_view, 2> only_in_openvino{"SamModel", "ModelForVisualCausalLM"};
constexpr std::array<std::string_view, 2> only_in_onnx{"ModelForMultipleChoice",
                                                       "ModelForSemanticSegmentation"};

std::string text_of(const Json& value) { return value.is_string() ? value.get<std::string>() : ""; }

/// Each sign has a space on both sides, and the kinds come in the order that `tasks` relies on.
std::string signs_of(const std::vector<GraphInfo>& graphs) {
  std::string signs = " ";
  for (const GraphInfo& graph : graphs) signs += fmt::format("part:{} ", graph.part);
  for (const GraphInfo& graph : graphs) {
    for (const Port& port : graph.inputs) signs += fmt::format("in:{} ", port.name);
    for (const Port& port : graph.outputs) signs += fmt::format("out:{} ", port.name);
  }
  for (const GraphInfo& graph : graphs) {
    const Json config = graph.config ? parse_python_json(*graph.config) : Json();
    if (!field_of(config, "pretrained_cfg").is_null()) signs += "timm ";
    for (const Json& name : field_of(config, "architectures")) {
      signs += fmt::format("class:{} ", text_of(name));
    }
  }
  return signs;
}

void describe_pipeline(const SideFile& index, std::string_view library, Export& result) {
  const std::vector<std::byte> bytes = index.bytes.read_all();
  const std::string name = text_of(
      field_of(parse_python_json({reinterpret_cast<const char*>(bytes.data()), bytes.size()}),
               "_class_name"));
  static const Pattern plain("^(?:ORT|OV|Onnx)?(.+)$");
  const auto groups = plain.groups_in(name);
  result.optimum_class =
      fmt::format("{}{}", library, groups ? groups->front() : "DiffusionPipeline");
  result.task = std::ranges::find_if(pipeline_tasks, [&](const auto& row) {
                  return Pattern(row.first).found_in(name);
                })->second;
}

}  // namespace

Export describe_export(const Model& model) {
  Export result;
  for (const auto& graph : model.origin.graphs) result.graphs.push_back(graph->info);
  if (result.graphs.empty()) return result;
  const bool is_onnx = result.graphs.front().format == "onnx";
  const std::string_view library = is_onnx ? "ORT" : "OV";
  const auto index = std::ranges::find(model.side_files, "model_index.json", &SideFile::path);
  if (index != model.side_files.end()) {
    describe_pipeline(*index, library, result);
    return result;
  }
  const std::string signs = signs_of(result.graphs);
  const auto* row = std::ranges::find_if(tasks, [&](const Task& each) {
    return Pattern(fmt::format(" {} ", each.signs)).found_in(signs);
  });
  if (row == tasks.end()) return result;
  static const Pattern past(R"( in:(past_key_values\S*|beam_idx) )");
  result.task = fmt::format("{}{}", row->task, past.found_in(signs) ? "-with-past" : "");
  if (std::ranges::count(is_onnx ? only_in_openvino : only_in_onnx, row->loader) == 0) {
    result.optimum_class = fmt::format("{}{}", library, row->loader);
  }
  return result;
}

std::string to_text(const Port& port) {
  if (!port.shape) return port.type;
  std::vector<std::string> extents;
  for (const Dimension& each : *port.shape) {
    extents.push_back(each.size ? std::to_string(*each.size) : each.name.empty() ? "?" : each.name);
  }
  return fmt::format("{} [{}]", port.type, fmt::join(extents, ", "));
}

}  // namespace weightcast
