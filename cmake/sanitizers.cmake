# AddressSanitizer and UndefinedBehaviorSanitizer on everything, with libFuzzer's coverage.
set(sanitizers -fsanitize=address,undefined,fuzzer-no-link)
set(CMAKE_CXX_FLAGS_RELEASE "-O1 -gline-tables-only -fno-omit-frame-pointer")
# The ordinary build and clang-tidy give the warnings.
add_compile_options(${sanitizers} -fno-sanitize-recover=all -w)
add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_link_options(${sanitizers})

# Tracing the comparisons of arithmetic would take the time that the parsers should get.
file(GLOB_RECURSE kernels src/kernels/*.cpp)
set_source_files_properties(${kernels} PROPERTIES COMPILE_OPTIONS -fno-sanitize=fuzzer-no-link)
