#pragma once

// What a process finds around it: time, and the variables and shared libraries of os.h.

#include "io/os/os.h"
#include "weightcast/context.h"

namespace weightcast::io {

/// Waits, and throws `Cancelled` as soon as the context says so.
void sleep(double seconds, const Context& context);

}  // namespace weightcast::io
