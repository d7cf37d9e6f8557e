#pragma once

// What is done with an input. Whatever it holds, each step must work or throw an `Error`.

#include <string_view>

#include "weightcast/error.h"

namespace weightcast::fuzz {

/// Returns whether the step worked.
template <typename Step>
bool attempt(const Step& step) {
  try {
    step();
    return true;
  } catch (const Error&) {
    return false;
  }
}

void use_file(std::string_view input);
void use_folder(std::string_view input);
void use_tokenizer(std::string_view input);
void use_address(std::string_view input);

}  // namespace weightcast::fuzz
