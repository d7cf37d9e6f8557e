# Compiles everything for a set of sanitizers, which needs Clang. "address" is also for fuzzing.
set(sanitizers_address address,undefined,fuzzer-no-link)
set(sanitizers_thread thread)
set(sanitizers ${sanitizers_${WEIGHTCAST_SANITIZE}})
if(NOT sanitizers)
  message(FATAL_ERROR "WEIGHTCAST_SANITIZE takes address or thread")
endif()

set(CMAKE_CXX_FLAGS_RELEASE "-O1 -gline-tables-only -fno-omit-frame-pointer")
add_compile_options(-fsanitize=${sanitizers} -fno-sanitize-recover=all)
add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_link_options(-fsanitize=${sanitizers})

if(WEIGHTCAST_SANITIZE STREQUAL "address")
  # Tracing the comparisons of arithmetic would take the time that the parsers should get.
  file(GLOB_RECURSE kernels src/kernels/*.cpp)
  set_source_files_properties(${kernels} PROPERTIES COMPILE_OPTIONS -fno-sanitize=fuzzer-no-link)
endif()
