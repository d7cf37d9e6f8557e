#pragma once

// torch.save writes a pickle in which each tensor is a view of a storage, and keeps the storages'
// bytes outside the pickle. Since 1.6 the container is a zip: ROOT/data.pkl and ROOT/data/KEY.
// Before that it was a stream of five pickles followed by the storages.

#include "formats/format.h"

namespace weightcast::pytorch {

bool recognises(std::string_view head);
Model read(const Input& input);
/// The one tensor of an A1111 embedding. It is written nested, as that program and diffusers
/// expect.
inline constexpr std::string_view embedding_key = "string_to_param.*";

extern const Writer writer;

Model read_zip(const Input& input);
Model read_stream(const Input& input);

}  // namespace weightcast::pytorch
