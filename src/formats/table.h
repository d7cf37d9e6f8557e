#pragma once

// The table of weight formats, and how to find one by a file's content or extension.

#include <span>
#include <string>
#include <string_view>

#include "formats/format.h"

namespace weightcast {

/// Every format, in the order in which they are tried on a file and preferred in a folder.
/// safetensors must precede the pickles, because its header length can look like their start.
std::span<const Format> formats();

/// As much of a file's start as recognising it takes.
std::string head_of(const ByteSource& bytes);

/// These give null if there is no such format.
const Format* format_by_content(std::string_view head);
const Format* format_by_extension(std::string_view extension);

/// Throws a `FormatError` that says what the file is instead of a model, if that can be told.
[[noreturn]] void fail_unrecognised(std::string_view head);

/// Whether the format of this name has Paddle's layout.
bool is_paddles(std::string_view format);

}  // namespace weightcast
