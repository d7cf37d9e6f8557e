#include "cli/commands.h"

namespace weightcast::cli {

std::vector<Listing> commands() {
  return {
      {"inspect", "Show what a model holds", inspect_command},
      {"convert", "Convert, cast or quantize a model in one pass", convert_command},
      {"diff", "Compare two models tensor by tensor; the status is 1 if they differ", diff_command},
      {"verify",
       "Check structure, checksums, shards and values; the status is 1 if anything is wrong",
       verify_command},
      {"lora",
       "Convert, combine, resize and extract LoRAs",
       nullptr,
       {"lora convert style.safetensors --dialect diffusers",
        "lora resize style.safetensors small.safetensors --rank 16",
        "convert sd.ckpt merged.safetensors --lora style.safetensors:0.8"}},
      {"lora convert", "Write a LoRA or an embedding in another dialect", lora_convert_command},
      {"lora combine", "Make one LoRA that is the exact sum of several", lora_combine_command},
      {"lora resize", "Lower a LoRA's rank with the least error", lora_resize_command},
      {"lora extract", "Make a LoRA of the difference between two models", lora_extract_command},
      {"pull", "Download files from the Hugging Face Hub", pull_command},
      {"push", "Upload a model to the Hugging Face Hub, with its card", push_command},
      {"card", "Write a model card", card_command},
      {"run", "Run an ONNX or OpenVINO graph", run_command},
      {"generate", "Make pictures with an exported pipeline", generate_command},
      {"completion", "Print a shell's script for completing these commands", completion_command},
  };
}

Words first_examples() {
  return {"inspect model.safetensors", "convert model.safetensors model.gguf --type q4_k_m",
          "diff model.safetensors model.gguf --top 10", "convert --help"};
}

}  // namespace weightcast::cli
