#pragma once

// The library's option structs, with one row for each member. A struct's rows come in several parts
// where a verb takes only some, or lists its own options between them.

#include "commands/fields.h"
#include "weightcast/convert.h"
#include "weightcast/generate.h"
#include "weightcast/hub.h"
#include "weightcast/session.h"

namespace weightcast::commands {

/// The choices of --for.
Words target_names();

/// What every verb takes.
struct CommonOptions {
  unsigned threads = 0;
  std::vector<std::filesystem::path> family_files{};

  void apply_to(Context& context) const;
};

void describe_common(Fields& fields, CommonOptions& options);

/// --revision and --token.
void describe_hub(Fields& fields, HubOptions& options);
/// The rows of `describe_hub`, and those of the cache.
void describe_downloading(Fields& fields, HubOptions& options);

void describe_prediction(Fields& fields, OpenOptions& options);
void describe_paddle_layout(Fields& fields, OpenOptions& options);
/// All of `OpenOptions`, including the parts above.
void describe_reading(Fields& fields, OpenOptions& options);

void describe_types(Fields& fields, ConvertOptions& options);
void describe_layout(Fields& fields, ConvertOptions& options);
void describe_output(Fields& fields, ConvertOptions& options);
void describe_force(Fields& fields, bool& force);

void describe_embedding(Fields& fields, LoraOptions& options);
void describe_lora_output(Fields& fields, LoraOptions& options);
void describe_rank(Fields& fields, RankLimit& limit);

/// These two leave out the rows of the Hub and of the card.
void describe_pull(Fields& fields, PullOptions& options);
void describe_push(Fields& fields, PushOptions& options);
void describe_card(Fields& fields, CardOptions& options);

void describe_session(Fields& fields, SessionOptions& options);
void describe_pictures(Fields& fields, GenerateOptions& options);

}  // namespace weightcast::commands
