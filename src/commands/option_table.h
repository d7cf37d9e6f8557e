#pragma once

// The options that the command and Python share, with one row for each. A struct's rows come in
// several parts where a command takes only some, or lists its own options between them.

#include "commands/fields.h"
#include "weightcast/convert.h"
#include "weightcast/hub.h"
#include "weightcast/session.h"

namespace weightcast {

/// --revision and --token.
void describe_hub(Fields& fields, HubOptions& options);
/// The rows of `describe_hub`, and those of the cache.
void describe_downloading(Fields& fields, HubOptions& options);

void describe_prediction(Fields& fields, OpenOptions& options);
void describe_paddle_layout(Fields& fields, OpenOptions& options);
void describe_overrides(Fields& fields, LinearOverrides& overrides);
/// All of `OpenOptions`, including the parts above.
void describe_reading(Fields& fields, OpenOptions& options);

void describe_types(Fields& fields, ConvertOptions& options);
void describe_layout(Fields& fields, ConvertOptions& options);
void describe_unmatched(Fields& fields, bool& allow_unmatched);
void describe_edits(Fields& fields, ConvertOptions& options);
void describe_files(Fields& fields, ConvertOptions& options);
void describe_force(Fields& fields, bool& force);

void describe_embedding(Fields& fields, LoraOptions& options);
void describe_lora_output(Fields& fields, LoraOptions& options);
void describe_rank(Fields& fields, RankLimit& limit);

/// These two leave out the rows of the Hub and of the card.
void describe_pull(Fields& fields, PullOptions& options);
void describe_push(Fields& fields, PushOptions& options);
void describe_card(Fields& fields, CardOptions& options);

void describe_session(Fields& fields, SessionOptions& options);

}  // namespace weightcast
