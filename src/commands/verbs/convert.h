#pragma once

// The request of `convert`. Python also loads models into memory with its options.

#include "commands/graph_inputs.h"
#include "commands/verb_table.h"
#include "weightcast/convert.h"

namespace weightcast::commands {

struct ConvertRequest final : Request {
  Source source;
  std::filesystem::path out;
  OpenOptions reading;
  NewWeights weights;
  LoraInputs loras;
  ConvertOptions options;
  bool dry_run = false;

  void describe(Fields& fields) override;
  Outcome run(const Job& job) override;

  /// `options`, with the adapters opened and the folder of --like fetched.
  ConvertOptions all_options(const Job& job) const;

 private:
  Model open_input(const Job& job) const;
};

}  // namespace weightcast::commands
