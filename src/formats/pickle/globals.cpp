// Tells which of the globals that a pickle names could run code if Python loaded the pickle.

#include "core/text/pattern.h"
#include "weightcast/inspect.h"

namespace weightcast {

// Any import runs a module's code, and any call may do anything, so this lists what is harmless.
bool could_run_code(std::string_view global) {
  static const Pattern harmless(
      R"(^(collections\.(OrderedDict|Counter|defaultdict|deque))"
      R"(|builtins\.(set|frozenset|list|tuple|dict|bytes|bytearray|complex|int|long|float|bool|str|slice|range|object))"
      R"(|_codecs\.encode|argparse\.Namespace|pathlib\.(Pure)?(Posix|Windows)Path)"
      R"(|numpy\.(dtype|ndarray|core\.multiarray\.(_reconstruct|scalar)|core\.numeric\._frombuffer))"
      R"(|torch\._utils\._rebuild_\w+|torch\._tensor\._rebuild_from_type(_v2)?)"
      R"(|torch\.(cuda\.|storage\.)?\w+Storage|torch\.(Size|Tensor|device|nn\.parameter\.Parameter))"
      R"(|torch\.(b?float|q?u?int|complex|bits)\d\w*|torch\.(bool|per_(tensor|channel)_\w+))"
      R"(|torch\.serialization\._get_layout|torch\.jit\._pickle\.(build_\w+|restore_type_tag))$)");
  return !harmless.found_in(global);
}

}  // namespace weightcast
