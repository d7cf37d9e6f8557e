#include "commands/verb_table.h"

#include "core/fail.h"
#include "core/text/text.h"

namespace weightcast::commands {

std::vector<Verb> verbs() {
  return {
      {"inspect", "Show what a model holds", inspect_request},
      {"convert", "Convert, cast or quantize a model in one pass", convert_request},
      {"diff", "Compare two models tensor by tensor; the status is 1 if they differ", diff_request},
      {"verify",
       "Check structure, checksums, shards and values; the status is 1 if anything is wrong",
       verify_request},
      {"lora",
       "Convert, combine, resize and extract LoRAs",
       nullptr,
       {"lora convert style.safetensors --dialect diffusers",
        "lora resize style.safetensors small.safetensors --rank 16",
        "convert sd.ckpt merged.safetensors --lora style.safetensors:0.8"}},
      {"lora convert", "Write a LoRA or an embedding in another dialect", lora_convert_request},
      {"lora combine", "Make one LoRA that is the exact sum of several", lora_combine_request},
      {"lora resize", "Lower a LoRA's rank with the least error", lora_resize_request},
      {"lora extract", "Make a LoRA of the difference between two models", lora_extract_request},
      {"pull", "Download files from the Hugging Face Hub", pull_request},
      {"push", "Upload a model to the Hugging Face Hub, with its card", push_request},
      {"card", "Write a model card", card_request},
      {"run", "Run an ONNX or OpenVINO graph", run_request},
      {"generate", "Make pictures with an exported pipeline", generate_request},
  };
}

std::unique_ptr<Request> make_request(std::string_view verb) {
  Words names;
  for (const Verb& each : verbs()) {
    if (each.make == nullptr) continue;
    if (each.name == verb) return each.make();
    names.emplace_back(each.name);
  }
  fail_choice(verb, names, "there is no verb {}; choose from {}", quote(verb),
              fmt::join(names, ", "));
}

}  // namespace weightcast::commands
