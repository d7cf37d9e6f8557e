#include "commands/option_table.h"

#include "commands/choices.h"
#include "commands/option_values.h"

namespace weightcast {

void describe_hub(Fields& fields, HubOptions& options) {
  fields.group("Hugging Face Hub");
  fields.option("--revision NAME", "A branch, tag or commit (default: main)", options.revision);
  fields.token("--token TOKEN", "In place of HF_TOKEN or the token of 'hf auth login'", options);
}

void describe_downloading(Fields& fields, HubOptions& options) {
  describe_hub(fields, options);
  fields.path("--cache-dir DIR", "In place of the cache that huggingface_hub uses", options.cache);
  fields.flag("--offline", "Make no request, and use what the cache holds", options.offline);
  fields.flag("--force-download", "Fetch files again although they are there",
              options.force_download);
}

void describe_paddle_layout(Fields& fields, OpenOptions& options) {
  fields.flag("--paddle-layout", "The input has Paddle's layout but does not say so",
              options.paddle_layout);
}

void describe_prediction(Fields& fields, OpenOptions& options) {
  fields.option("--prediction KIND", "What the denoiser predicts, if its files do not say",
                {"epsilon", "v"}, options.prediction);
}

void describe_overrides(Fields& fields, LinearOverrides& overrides) {
  fields.repeated("--linear GLOB", "To or from Paddle, transpose these matrices", overrides.linear);
  fields.repeated("--not-linear GLOB", "To or from Paddle, leave these as they are",
                  overrides.not_linear);
}

void describe_reading(Fields& fields, OpenOptions& options) {
  fields.group("Reading");
  fields.flag("--raw", "Take tensors as stored: nothing unwrapped, grouped, turned or left out",
              options.raw);
  fields.text("--root PATH", "Take the tensors under this dotted path", {},
              [&options](const std::string& root) { options.root = root; });
  fields.flag("--ema", "Take the moving average of the weights", options.ema);
  fields.option("--component NAME", "Take one model of a pipeline or checkpoint, such as vae",
                choices::components(), options.component);
  fields.option("--variant NAME", "Prefer files with this label, such as fp16", options.variant);
  describe_prediction(fields, options);
  describe_paddle_layout(fields, options);
  describe_overrides(fields, options.overrides);
  describe_downloading(fields, options.hub);
  fields.flag("--no-cache", "Stream weights from the Hub, and store none of them",
              options.no_cache);
}

void describe_types(Fields& fields, ConvertOptions& options) {
  fields.option("--type TYPE", "f16, bf16, fp8_scaled, q8_0, q4_k, a mix such as q4_k_m, ...",
                choices::types(), options.type);
  fields.size("--size BYTES", "Choose each tensor's type to fit this size, such as 8GB",
              options.size);
  fields.option("--effort LEVEL", "Time to spend on lowering the error", {"default", "best"},
                options.effort);
  fields.path("--imatrix FILE", "An importance matrix, as from llama-imatrix, to guide quantizing",
              options.imatrix);
  fields.pairs({"rules", "--rule REGEX=TYPE"},
               "A type, or keep, for the tensors that match; the first match wins",
               choices::types(), parse_rule, [&options](const Fields::Pair& rule) {
                 options.rules.push_back({rule.first, rule.second});
               });
  fields.number("--clamp [LIMIT]", "Saturate at LIMIT, or at the type's largest value",
                [&options](double limit) { options.clamp = Clamp{limit}; });
}

void describe_layout(Fields& fields, ConvertOptions& options) {
  fields.option({"target", "--for TARGET"}, "The program that is to load it", choices::targets(),
                options.target);
  fields.option("--layout LAYOUT", "Whose names", choices::layouts(), options.layout);
  fields.path("--like FOLDER", "Take configs, tokenizers and the scheduler from this model",
              options.like);
}

void describe_unmatched(Fields& fields, bool& allow_unmatched) {
  fields.flag("--allow-unmatched", "Skip the modules of a LoRA that do not fit the model",
              allow_unmatched);
}

void describe_edits(Fields& fields, ConvertOptions& options) {
  fields.repeated("--include GLOB", "Keep only the tensors that match", options.include);
  fields.repeated("--exclude GLOB", "Leave out the tensors that match", options.exclude);
  fields.pairs("--rename FROM=TO", "Replace the first FROM in each name; ^FROM only at its start",
               {}, parse_pair, [&options](const Fields::Pair& names) {
                 options.renames.push_back({names.first, names.second});
               });
  fields.metadata("--set KEY=VALUE", "Set metadata; KEY:u32=7 gives it a type", options.set);
  fields.repeated("--unset GLOB", "Leave out the metadata whose keys match", options.unset);
}

void describe_files(Fields& fields, ConvertOptions& options) {
  fields.option("--format FORMAT", "Of OUT", choices::formats(), options.format);
  fields.size("--shard-size BYTES", "Put at most this much of the weights in a file, such as 5GB",
              options.shard_size);
}

void describe_force(Fields& fields, bool& force) {
  fields.flag("--force", "Replace an existing OUT", force);
}

void describe_embedding(Fields& fields, LoraOptions& options) {
  fields.option("--word WORD", "For an embedding, the word that calls it up", options.word);
  fields.option("--component NAME", "Of an SDXL embedding", {"text_encoder", "text_encoder_2"},
                options.component);
}

void describe_lora_output(Fields& fields, LoraOptions& options) {
  fields.option("--dialect DIALECT", "Whose names to write", choices::dialects(), options.dialect);
  fields.option("--type TYPE", "Of the factors", {"f32", "f16", "bf16"}, options.type);
  fields.flag("--allow-unmatched", "Leave out what the base lacks or the dialect cannot hold",
              options.allow_unmatched);
  describe_force(fields, options.force);
}

void describe_rank(Fields& fields, RankLimit& limit) {
  fields.whole_number("--rank N", "The highest rank of any module",
                      [&limit](std::uint64_t rank) { limit.rank = rank; });
  fields.number("--energy SHARE", "Give each module the least rank that keeps this, such as 0.95",
                [&limit](double share) { limit.energy = share; });
}

void describe_pull(Fields& fields, PullOptions& options) {
  fields.path("--to DIR", "Fill this folder, and not the cache", options.to);
  fields.repeated("--include GLOB", "Only the files that match", options.include);
  fields.repeated("--exclude GLOB", "Leave out the files that match", options.exclude);
  fields.flag("--model-only", "Only what convert would read: one variant, in one format",
              options.model_only);
  fields.option("--component NAME", "The same, for one component of a pipeline",
                choices::components(), options.component);
  fields.option("--variant NAME", "The same, preferring files with this label, such as fp16",
                options.variant);
}

void describe_push(Fields& fields, PushOptions& options) {
  fields.option("-m,--message TEXT", "The commit's message", options.message);
  fields.flag("--private", "Create it as private, and refuse one that is public",
              options.is_private);
  fields.repeated("--include GLOB", "Only the files that match", options.include);
  fields.repeated("--exclude GLOB", "Leave out the files that match", options.exclude);
  fields.option("--rivals WHAT", "For old weights that loaders could take in place of the new",
                {"delete", "keep"}, options.rivals);
  fields.repeated("--not-secret GLOB", "Files in which what looks like a credential is none",
                  options.not_secret);
  fields.flag("--dry-run", "List what would go, and change nothing", options.dry_run);
}

void describe_card(Fields& fields, CardOptions& options) {
  fields.option("--base-model REPO", "The model on the Hub that this was made from",
                options.base_model);
  fields.option("--prompt TEXT", "The instance prompt, or trigger words", options.prompt);
  fields.option("--license NAME", "As the Hub names it, such as apache-2.0", options.license);
}

void describe_session(Fields& fields, SessionOptions& options) {
  fields.group("Runtime");
  fields.option("--runtime NAME", "In place of the graph's own", choices::runtimes(),
                options.runtime);
  fields.option("--device NAME", "An execution provider or an OpenVINO device (default: CPU)",
                options.device);
  fields.option("--precision TYPE", "To compute in (default: f32 on CPU, else native)",
                {"f32", "f16", "bf16", "native"}, options.precision);
  fields.pairs({"options", "--option KEY=VALUE"},
               "A session or provider option, or an OpenVINO property", {}, parse_pair,
               [&options](const Fields::Pair& setting) {
                 options.settings[setting.first] = setting.second;
               });
  fields.path("--compile-cache DIR", "Keep compiled graphs here, to start faster next time",
              options.compile_cache);
}

}  // namespace weightcast
