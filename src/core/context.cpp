// The methods of `Context`, which call its optional callbacks.

#include "weightcast/context.h"

#include "weightcast/error.h"

namespace weightcast {

void Context::warn(const std::string& message) const {
  if (on_warning) on_warning(message);
}

void Context::throw_if_cancelled() const {
  if (cancelled && cancelled()) throw Cancelled();
}

}  // namespace weightcast
