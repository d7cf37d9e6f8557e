#include "formats/impostors.h"

#include <array>
#include <string>

#include "core/text/pattern.h"
#include "weightcast/error.h"

namespace weightcast {
namespace {

struct Impostor {
  const char* start;  // A pattern over bytes.
  const char* explanation;
};

constexpr auto impostors = std::to_array<Impostor>({
    {R"($)", "the file is empty; the download probably failed"},
    {R"(version https://git-lfs)",
     "this is a Git LFS pointer, not the weights; run 'git lfs pull' or download the file itself"},
    {R"((?i)(\xEF\xBB\xBF)?\s*<(!doctype|html|head|body|!--))",
     "this is an HTML page, not a model; the download got an error or login page. On Hugging "
     "Face, use the /resolve/ address, not /blob/"},
    {R"re(\s*(<\?xml.*?)?<Error>|\s*\{\s*"(error|message|detail)"|Entry not found|)re"
     R"(Repository not found|Invalid (username|credentials)|Access to model)",
     "this is a server's error message, not a model; read it, then download the file again"},
    {R"((\xEF\xBB\xBF)?\s*\{\s*")",
     "this is JSON, not weights; for a config.json, give the folder that holds it"},
    {R"(\x00+$)", "the file starts with nothing but zeros; the download probably did not finish"},
    {R"(\x1F\x8B|\x28\xB5\x2F\xFD|7z\xBC\xAF|\xFD7zXZ|Rar!)",
     "this is a compressed archive; unpack it first"},
    {R"(.{257}ustar)",
     "this is a tar archive; unpack it or, if PyTorch 0.1 wrote it, save it again with torch"},
    {R"(\x89HDF\r\n)", "this is an HDF5 file (Keras), which weightcast does not read"},
    {R"(lmgg|fmgg|tjgg)", "this is a GGML file from before GGUF, which weightcast does not read"},
    {R"(.{1,8}$)", "the file is truncated: it has only a few bytes"},
});

}  // namespace

void reject_impostor(std::string_view head) {
  for (const Impostor& impostor : impostors) {
    const Pattern pattern(std::string("^(?:") + impostor.start + ")");
    if (pattern.found_in(head)) throw FormatError(impostor.explanation);
  }
}

}  // namespace weightcast
