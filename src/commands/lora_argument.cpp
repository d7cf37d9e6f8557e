#include "commands/lora_argument.h"

#include <vector>

#include "commands/option_values.h"
#include "core/fail.h"
#include "core/text/text.h"
#include "io/input.h"

namespace weightcast {

LoraArgument parse_lora_argument(std::string_view text) {
  std::vector<double> strengths;
  while (strengths.size() < 2 && !io::exists(path_from_text(text))) {
    const std::size_t colon = text.rfind(':');
    // A separator follows the colon of a drive, of an address or of a folder's name.
    if (colon == text.npos || text.find_first_of("/\\", colon) != text.npos) break;
    const std::string_view ending = text.substr(colon + 1);
    const std::optional<double> number = parse_number(ending);
    if (!number) {
      if (!io::exists(path_from_text(text.substr(0, colon)))) break;
      fail<UsageError>("the strength of a LoRA is a number such as 0.8, not {}", quote(ending));
    }
    strengths.insert(strengths.begin(), *number);
    text = text.substr(0, colon);
  }
  LoraArgument argument{path_from_text(text)};
  if (!strengths.empty()) argument.strength = strengths.front();
  if (strengths.size() > 1) argument.text_strength = strengths.back();
  return argument;
}

}  // namespace weightcast
