#include "commands/choices.h"

#include "convert/arrange.h"
#include "core/text/text.h"
#include "families/targets/target.h"
#include "formats/graph/graph_file.h"
#include "formats/table.h"

namespace weightcast::choices {

std::vector<std::string> types() {
  std::vector<std::string> names;
  for (const DTypeInfo& type : dtypes()) {
    if (type.largest > 0) names.push_back(lowercase(type.name));
  }
  names.insert(names.end(), {"q3_k_s", "q3_k_m", "q3_k_l", "q4_k_s", "q4_k_m", "q5_k_s", "q5_k_m",
                             "fp8_scaled", "int8", "int4"});
  return names;
}

std::vector<std::string> targets() {
  std::vector<std::string> names;
  for (const Target& target : weightcast::targets()) names.emplace_back(target.name);
  return names;
}

std::vector<std::string> formats() {
  std::vector<std::string> names;
  for (const Format& format : weightcast::formats()) {
    if (format.writer != nullptr) names.emplace_back(format.name);
  }
  for (const graphs::GraphFormat& format : graphs::graph_formats()) names.emplace_back(format.name);
  return names;
}

std::vector<std::string> layouts() {
  return {weightcast::layouts.begin(), weightcast::layouts.end()};
}

std::vector<std::string> components() {
  return {"unet",           "transformer",    "transformer_2",  "vae",
          "text_encoder",   "text_encoder_2", "text_encoder_3", "image_encoder",
          "safety_checker", "vae_encoder",    "vae_decoder",    "encoder_model",
          "decoder_model"};
}

std::vector<std::string> dialects() {
  return {"kohya", "comfyui", "peft", "diffusers", "ppdiffusers"};
}

std::vector<std::string> schedulers() {
  return {"pndm", "ddim", "euler", "euler_a", "dpm++2m", "dpm++2m_karras", "lcm"};
}

std::vector<std::string> runtimes() { return {"onnxruntime", "openvino"}; }

}  // namespace weightcast::choices
