#pragma once

// Whether this process has put a result in place. From then on, a program that fails to print its
// summary must not report that the work failed.

#include <atomic>

namespace weightcast::io {

inline std::atomic<bool> has_delivered = false;

}  // namespace weightcast::io
