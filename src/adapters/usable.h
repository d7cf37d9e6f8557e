#pragma once

// What must hold of an adapter before it is merged, or written in another form.

#include <string_view>

#include "adapters/adapter.h"

namespace weightcast::adapters {

/// The metadata key for `Adapter::alteration`, for which most dialects have no place.
inline constexpr std::string_view alteration_key = "weightcast.altered_base";

/// Throws `UsageError` if the adapter needs a fact that the user has not stated.
void require_stated(const Adapter& adapter, bool is_altered_base);

/// Reads the adapter and all its values. Throws `ValueError` if any is not finite.
Adapter usable_adapter(const Lora& lora, const Context& context);

/// `usable_adapter` for the `lora` commands. Also refuses trainable tokens and the fused bias of
/// nn.MultiheadAttention, which those commands cannot write.
Adapter rewritable_adapter(const Lora& lora, const Context& context);

/// Updates an adapter's metadata for rewritten factors: drops scales and records the alteration.
void restate(Metadata& metadata, const std::string& alteration);

}  // namespace weightcast::adapters
