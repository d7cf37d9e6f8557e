#pragma once

// Running jobs on the cores that the system allows.

#include "core/job/parallel.h"
#include "io/os/os.h"

namespace weightcast::io {

/// Runs a job on the threads that the context asks for: by default one for each core that this
/// process may use. Unless the caller has `DeferredChecks`, it also finishes the CRCs of what it
/// read.
void run(const Job& job, const Context& context);

}  // namespace weightcast::io
