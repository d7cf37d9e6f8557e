#pragma once

// Where an adapter or an embedding goes, and in which dialect, when the user leaves either open.

#include <filesystem>
#include <string>
#include <string_view>

#include "weightcast/lora.h"

namespace weightcast {

struct LoraOutput {
  std::filesystem::path path;
  std::string dialect;
};

/// `own` is the dialect to keep if neither `path` nor `dialect` asks for another. Without a path,
/// the output is named after the input and `label`, or the dialect if `label` is empty.
LoraOutput lora_output(const Origin& input, std::string_view own, std::filesystem::path path,
                       std::string_view dialect, std::string_view label);

/// Whether the adapter, which is in the dialect `own`, is to be copied key for key. That is how a
/// cast leaves any adapter, and how a dialect is written that weightcast translates nothing into.
bool keeps_its_keys(const Model& adapter, std::string_view own, const std::filesystem::path& path,
                    const LoraOptions& options);

LoraOutput embedding_output(const Origin& input, std::string_view own,
                            const std::filesystem::path& path, std::string_view dialect);

/// Fills in the report's output, size and rounding error.
void write_lora_file(const Model& model, const LoraOutput& output, const LoraOptions& options,
                     LoraReport& report, const Context& context);

}  // namespace weightcast
