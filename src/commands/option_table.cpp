#include "commands/option_table.h"

#include <limits>

#include "commands/option_values.h"
#include "convert/arrange.h"
#include "convert/output_format.h"
#include "core/fail.h"
#include "core/text/text.h"
#include "families/targets/target.h"
#include "weightcast/family.h"

namespace weightcast::commands {
namespace {

Words type_names() {
  Words names;
  for (const DTypeInfo& type : dtypes()) {
    if (type.largest > 0) names.push_back(lowercase(type.name));
  }
  names.insert(names.end(),
               {"q3_k_s", "q3_k_m", "q3_k_l", "q4_k_s", "q4_k_m", "q5_k_s", "q5_k_m", "fp8_scaled",
                "fp8", "mxfp8", "nvfp4", "int8_convrot", "w6a8", "w4a8", "int8", "int4"});
  return names;
}

/// Only the usual components: a pipeline may give its own any names.
Words component_names() {
  return {"unet",           "transformer",    "transformer_2",  "vae",
          "text_encoder",   "text_encoder_2", "text_encoder_3", "image_encoder",
          "safety_checker", "vae_encoder",    "vae_decoder",    "encoder_model",
          "decoder_model"};
}

}  // namespace

Words target_names() {
  Words names;
  for (const Target& target : targets()) names.emplace_back(target.name);
  return names;
}

void describe_common(Fields& fields, CommonOptions& options) {
  constexpr unsigned most_threads = 1024;
  fields.count("--threads N", "Worker threads (default: one per core)", most_threads,
               options.threads);
  fields.option("--family FILE", "Recognise one more family, described in JSON",
                options.family_files);
}

void CommonOptions::apply_to(Context& context) const {
  if (threads > 0) context.threads = threads;
  for (const std::filesystem::path& file : family_files) {
    context.families.push_back(load_family(file, context));
  }
}

void describe_hub(Fields& fields, HubOptions& options) {
  fields.group("Hugging Face Hub");
  fields.option("--revision NAME", "A branch, tag or commit (default: main)", options.revision);
  // A request may also have true for the stored token, or false for none.
  fields.add("--token TOKEN", "In place of HF_TOKEN or the token of 'hf auth login'",
             Field::Type::text, [&options](const Given& given) {
               if (given.type != Given::Type::boolean) return given.store(options.token);
               options.no_stored_token = !given.as<bool>();
             });
}

void describe_downloading(Fields& fields, HubOptions& options) {
  describe_hub(fields, options);
  fields.option("--cache-dir DIR", "In place of the cache that huggingface_hub uses",
                options.cache);
  fields.option("--offline", "Make no request, and use what the cache holds", options.offline);
  fields.option("--force-download", "Fetch files again although they are there",
                options.force_download);
}

void describe_paddle_layout(Fields& fields, OpenOptions& options) {
  fields.option("--paddle-layout", "The input has Paddle's layout but does not say so",
                options.paddle_layout);
}

void describe_prediction(Fields& fields, OpenOptions& options) {
  fields.option("--prediction KIND", "What the denoiser predicts, if its files do not say",
                options.prediction, {"epsilon", "v"});
}

void describe_reading(Fields& fields, OpenOptions& options) {
  fields.group("Reading");
  fields.option("--raw", "Take tensors as stored: nothing unwrapped, grouped, turned or left out",
                options.raw);
  fields.option("--root PATH", "Take the tensors under this dotted path", options.root);
  fields.option("--ema", "Take the moving average of the weights", options.ema);
  fields.option("--component NAME", "Take one model of a pipeline or checkpoint, such as vae",
                options.component, component_names());
  fields.option("--variant NAME", "Prefer files with this label, such as fp16", options.variant);
  describe_prediction(fields, options);
  fields.option("--qkv ORDER", "The order of MiniMax H3's fused rows, if its files do not say",
                options.qkv, {"stacked", "interleaved"});
  describe_paddle_layout(fields, options);
  fields.option("--linear GLOB", "To or from Paddle, transpose these matrices",
                options.overrides.linear);
  fields.option("--not-linear GLOB", "To or from Paddle, leave these as they are",
                options.overrides.not_linear);
  describe_downloading(fields, options.hub);
  fields.option("--no-cache", "Stream weights from the Hub, and store none of them",
                options.no_cache);
}

void describe_types(Fields& fields, ConvertOptions& options) {
  fields.option(
      "--type TYPE",
      "f16, bf16, fp8_scaled, q8_0, q4_k, a mix such as q4_k_m, ...; or several, with commas",
      options.type, type_names());
  fields.size("--size BYTES", "Choose each tensor's type to fit this size, such as 8GB",
              options.size);
  fields.option("--effort LEVEL", "Time to spend on lowering the error", options.effort,
                {"default", "best"});
  fields.option("--imatrix FILE",
                "An importance matrix, as from llama-imatrix, to guide quantizing",
                options.imatrix);
  fields.pairs(
      {"rules", "--rule REGEX=TYPE"},
      "A type, or keep, for the tensors that match; the first match wins", parse_rule,
      [&options](const Fields::Pair& rule) { options.rules.push_back({rule.first, rule.second}); },
      type_names());
  // A request has true where the command line has no LIMIT.
  fields.add("--clamp [LIMIT]", "Saturate at LIMIT, or at the type's largest value",
             Field::Type::number, [&options](const Given& given) {
               if (given.type != Given::Type::boolean) {
                 options.clamp = Clamp{given.as<double>()};
               } else if (given.as<bool>()) {
                 options.clamp = Clamp{std::numeric_limits<double>::infinity()};
               }
             });
}

void describe_layout(Fields& fields, ConvertOptions& options) {
  fields.option({"target", "--for TARGET"}, "The program that is to load it", options.target,
                target_names());
  fields.option("--layout LAYOUT", "Whose names", options.layout, {layouts.begin(), layouts.end()});
  fields.option("--like FOLDER", "Take configs, tokenizers and the scheduler from this model",
                options.like);
}

void describe_output(Fields& fields, ConvertOptions& options) {
  fields.option("--include GLOB", "Keep only the tensors that match", options.include);
  fields.option("--exclude GLOB", "Leave out the tensors that match", options.exclude);
  fields.pairs("--rename FROM=TO", "Replace the first FROM in each name; ^FROM only at its start",
               parse_pair, [&options](const Fields::Pair& names) {
                 options.renames.push_back({names.first, names.second});
               });
  fields.pairs("--set KEY=VALUE", "Set metadata; KEY:u32=7 gives it a type", parse_pair,
               [&options](const Fields::Pair& sides) {
                 auto [key, value] = parse_set(sides.first, sides.second);
                 options.set.insert_or_assign(std::move(key), std::move(value));
               });
  fields.option("--unset GLOB", "Leave out the metadata whose keys match", options.unset);
  fields.option("--format FORMAT", "Of OUT", options.format, written_format_names());
  fields.size("--shard-size BYTES", "Put at most this much of the weights in a file, such as 5GB",
              options.shard_size);
}

void describe_force(Fields& fields, bool& force) {
  fields.option("--force", "Replace an existing OUT", force);
}

void describe_embedding(Fields& fields, LoraOptions& options) {
  fields.option("--word WORD", "For an embedding, the word that calls it up", options.word);
  fields.option("--component NAME", "Of an SDXL embedding", options.component,
                {"text_encoder", "text_encoder_2"});
}

void describe_lora_output(Fields& fields, LoraOptions& options) {
  fields.option("--dialect DIALECT", "Whose names to write", options.dialect,
                {"kohya", "comfyui", "peft", "diffusers", "ppdiffusers"});
  fields.option({"target", "--for TARGET"}, "Write the keys that this program loads",
                options.target, target_names());
  fields.option("--type TYPE", "Of the factors", options.type, {"f32", "f16", "bf16"});
  fields.option("--allow-unmatched", "Leave out what the base lacks or the dialect cannot hold",
                options.allow_unmatched);
  describe_force(fields, options.force);
}

void describe_rank(Fields& fields, RankLimit& limit) {
  fields.option("--rank N", "The highest rank of any module", limit.rank);
  fields.option("--energy SHARE", "Give each module the least rank that keeps this, such as 0.95",
                limit.energy);
}

void describe_pull(Fields& fields, PullOptions& options) {
  fields.option("--to DIR", "Fill this folder, and not the cache", options.to);
  fields.option("--include GLOB", "Only the files that match", options.include);
  fields.option("--exclude GLOB", "Leave out the files that match", options.exclude);
  fields.option("--model-only", "Only what convert would read: one variant, in one format",
                options.model_only);
  fields.option("--component NAME", "The same, for one component of a pipeline", options.component,
                component_names());
  fields.option("--variant NAME", "The same, preferring files with this label, such as fp16",
                options.variant);
}

void describe_push(Fields& fields, PushOptions& options) {
  fields.option("-m,--message TEXT", "The commit's message", options.message);
  fields.option("--private", "Create it as private, and refuse one that is public",
                options.is_private);
  fields.option("--include GLOB", "Only the files that match", options.include);
  fields.option("--exclude GLOB", "Leave out the files that match", options.exclude);
  fields.option("--rivals WHAT", "For old weights that loaders could take in place of the new",
                options.rivals, {"delete", "keep"});
  fields.option("--not-secret GLOB", "Files in which what looks like a credential is none",
                options.not_secret);
  fields.option("--dry-run", "List what would go, and change nothing", options.dry_run);
}

void describe_card(Fields& fields, CardOptions& options) {
  fields.option("--base-model REPO", "The model on the Hub that this was made from",
                options.base_model);
  fields.option("--prompt TEXT", "The instance prompt, or trigger words", options.prompt);
  fields.option("--license NAME", "As the Hub names it, such as apache-2.0", options.license);
}

void describe_session(Fields& fields, SessionOptions& options) {
  fields.group("Runtime");
  fields.option("--runtime NAME", "In place of the graph's own", options.runtime,
                {"onnxruntime", "openvino"});
  fields.option("--device NAME", "An execution provider or an OpenVINO device (default: CPU)",
                options.device);
  fields.option("--precision TYPE", "To compute in (default: f32 on CPU, else native)",
                options.precision, {"f32", "f16", "bf16", "native"});
  fields.pairs({"options", "--option KEY=VALUE"},
               "A session or provider option, or an OpenVINO property", parse_pair,
               [&options](const Fields::Pair& setting) {
                 options.settings[setting.first] = setting.second;
               });
  fields.option("--compile-cache DIR", "Keep compiled graphs here, to start faster next time",
                options.compile_cache);
}

void describe_pictures(Fields& fields, GenerateOptions& options) {
  fields.option("--prompt TEXT", "What to show; repeat it for more pictures", options.prompts);
  fields.option("--negative-prompt TEXT", "What not to show: one for all prompts, or one each",
                options.negative_prompts);
  fields.option({"images_per_prompt", "--images N"}, "Pictures for each prompt",
                options.images_per_prompt);
  fields.add("--size WxH", "In pixels, such as 768x512 (default: the pipeline's)",
             Field::Type::text, [&options](const Given& given) {
               const Shape sides = parse_shape("--size", given.as<std::string>());
               if (sides.empty() || sides.size() > 2) {
                 fail<UsageError>("expected --size WxH, not {}", quote(given.text));
               }
               options.width = sides.front();
               options.height = sides.back();
             });
  fields.option("--width N", "In pixels", options.width).reach = Field::Reach::keys;
  fields.option("--height N", "In pixels", options.height).reach = Field::Reach::keys;
  fields.option("--steps N", "Denoising steps (default: 50, or 4 with lcm)", options.steps);
  fields.option("--guidance X", "How closely to follow the prompt; 1 turns it off",
                options.guidance);
  fields.option("--seed N", "The same picture as torch's CPU generator gives", options.seed);
  fields.option("--scheduler NAME", "In place of its own", options.scheduler,
                {"pndm", "ddim", "euler", "euler_a", "dpm++2m", "dpm++2m_karras", "lcm"});
}

}  // namespace weightcast::commands
