#include "io/process.h"

#include <algorithm>
#include <chrono>
#include <thread>

namespace weightcast::io {

void sleep(double seconds, const Context& context) {
  constexpr double longest_nap = 0.05;
  while (seconds > 0) {
    context.throw_if_cancelled();
    std::this_thread::sleep_for(std::chrono::duration<double>(std::min(seconds, longest_nap)));
    seconds -= longest_nap;
  }
}

}  // namespace weightcast::io
