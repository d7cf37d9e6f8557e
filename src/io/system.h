#pragma once

// Running jobs on the cores that the system allows, and handling terminals and signals.

#include <cstdio>
#include <optional>

#include "core/parallel.h"

namespace weightcast::io {

/// Runs a job on the threads that the context asks for: by default one for each core that this
/// process may use. Unless the caller has `DeferredChecks`, it also finishes the CRCs of what it
/// read.
void run(const Job& job, const Context& context);

/// The width of the terminal behind a stream, or nothing if it is not one.
std::optional<int> terminal_columns(std::FILE* stream);

// What follows changes the whole process, so it is for programs and never called by the library.

/// Turns the first Ctrl-C, SIGTERM or SIGHUP into a flag; a second ends the process. A file-size
/// limit becomes a write error.
void catch_interrupts();
bool interrupted();

/// Makes writing to a closed pipe or a closed standard stream a harmless error.
void survive_closed_streams();

/// Ends the process without a word, as `head` and the shell expect.
void end_as_on_closed_pipe();

/// Shards are read and written faster if they stay open, and the usual soft limit is 256 or 1,024.
void allow_many_open_files();

}  // namespace weightcast::io
