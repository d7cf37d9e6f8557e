#pragma once

// torch.save writes a pickle in which each tensor is a view of a storage, and keeps the storages'
// bytes outside the pickle. Since 1.6 the container is a zip: ROOT/data.pkl and ROOT/data/KEY.
// Before that it was a stream of five pickles followed by the storages.

#include "formats/format.h"

namespace weightcast::pytorch {

bool recognises(std::string_view head);
Model read(const Input& input);
extern const Writer writer;

Model read_zip(const Input& input);
Model read_stream(const Input& input);

}  // namespace weightcast::pytorch
