# Compiled in every build with tests, so that it gets warnings and is seen by clang-tidy.
add_library(fuzz_targets OBJECT main.cpp memory_files.cpp models.cpp texts.cpp)
target_link_libraries(fuzz_targets PUBLIC weightcast weightcast_internals)

if(WEIGHTCAST_SANITIZE)
  add_executable(fuzzer)
  target_link_libraries(fuzzer PRIVATE fuzz_targets)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()
