// Saves a picture as a PNG that records its prompt and settings.

#include <png.h>

#include <algorithm>
#include <csetjmp>

#include "core/fail.h"
#include "core/text/json.h"
#include "core/text/text.h"
#include "io/output/output.h"
#include "weightcast/generate.h"

namespace weightcast {
namespace {

/// The layout of AUTOMATIC1111's web UI, which picture viewers and model sites read.
std::string parameters_of(const Picture& picture) {
  std::string text = picture.prompt;
  if (!picture.negative_prompt.empty()) text += "\nNegative prompt: " + picture.negative_prompt;
  std::string_view separator = "\n";
  for (const auto& [key, value] : picture.settings) {
    const bool needs_quotes = value.find_first_of(",:\n\"") != std::string::npos || !is_utf8(value);
    text += fmt::format("{}{}: {}", separator, key, needs_quotes ? dump_json(value) : value);
    separator = ", ";
  }
  return text;
}

void append_bytes(png_structp png, png_bytep bytes, std::size_t count) {
  static_cast<std::string*>(png_get_io_ptr(png))->append(bytes, bytes + count);
}

/// libpng leaves by a long jump when it fails, so nothing here may need a destructor.
bool encode(png_structp png, png_infop info, const Picture& picture, std::string& parameters,
            std::string& out) {
  if (setjmp(png_jmpbuf(png)) != 0) return false;
  png_set_write_fn(png, &out, append_bytes, [](png_structp) {});
  png_set_IHDR(png, info, static_cast<png_uint_32>(picture.width),
               static_cast<png_uint_32>(picture.height), 8, PNG_COLOR_TYPE_RGB, PNG_INTERLACE_NONE,
               PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
  // The tEXt chunk cannot hold UTF-8, but more programs read it than iTXt, so ASCII goes there.
  const bool is_ascii =
      std::ranges::all_of(parameters, [](char byte) { return (byte & 0x80) == 0; });
  char key[] = "parameters";
  png_text text{.compression = is_ascii ? PNG_TEXT_COMPRESSION_NONE : PNG_ITXT_COMPRESSION_NONE,
                .key = key,
                .text = parameters.data()};
  png_set_text(png, info, &text, 1);
  png_write_info(png, info);
  for (std::size_t row = 0; row < picture.height; ++row) {
    png_write_row(png, &picture.pixels[3 * picture.width * row]);
  }
  png_write_end(png, nullptr);
  return true;
}

}  // namespace

void save_png(const Picture& picture, const std::filesystem::path& path, bool force) {
  if (picture.pixels.empty() || picture.pixels.size() != 3 * picture.width * picture.height) {
    fail<UsageError>("a picture of {}x{} cannot have {} bytes", picture.width, picture.height,
                     picture.pixels.size());
  }
  std::string parameters = parameters_of(picture);
  std::string bytes;
  png_structp png = png_create_write_struct(
      PNG_LIBPNG_VER_STRING, nullptr,
      [](png_structp failed, const char*) { png_longjmp(failed, 1); },
      [](png_structp, const char*) {});
  png_infop info = png_create_info_struct(png);
  const bool is_encoded = info != nullptr && encode(png, info, picture, parameters, bytes);
  png_destroy_write_struct(&png, &info);
  if (!is_encoded) fail<IoError>("libpng could not encode {}", path_label(path));

  io::write_whole(path, bytes, force);
}

}  // namespace weightcast
