// The library's version, and the instruction set that its kernels use.

#include "kernels/kernels.h"
#include "weightcast/weightcast.h"

namespace weightcast {

std::string_view version() { return WEIGHTCAST_VERSION; }

std::string_view instruction_set() { return kernels::active_kernels().name; }

}  // namespace weightcast
