// Recognises a PyTorch file, and hands it to the reader for zips or the one for older streams.

#include "formats/pytorch/pytorch.h"
#include "io/zip/zip.h"

namespace weightcast::pytorch {
namespace {

/// A stream starts with the pickle of one large number, in binary or, before protocol 2, in
/// decimal.
bool is_stream(std::string_view head) {
  return head.substr(0, 24).find("\x8A\x0A\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19") !=
             std::string_view::npos ||
         head.starts_with("L119547037146038801333356");
}

}  // namespace

bool recognises(std::string_view head) {
  const auto member = io::first_zip_member(head);
  return member ? !member->ends_with(".npy") : is_stream(head);
}

Model read(const Input& input) {
  const bool is_zip = io::first_zip_member(input.bytes->read_string(0, 4)).has_value();
  return is_zip ? read_zip(input) : read_stream(input);
}

}  // namespace weightcast::pytorch
