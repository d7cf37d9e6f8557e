find_package(GTest REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(unit_tests ${sources})
compile_in_groups(unit_tests)
target_link_libraries(unit_tests PRIVATE
  weightcast weightcast_internals GTest::gmock GTest::gtest_main)
# The tests spend their time in the library, and compile in half the time like this.
target_compile_options(unit_tests PRIVATE -O1)
add_test(NAME unit_tests COMMAND unit_tests)

# Built here too, so that the example is compiled with warnings and seen by clang-tidy.
add_library(consumer_example OBJECT ../consumer/quantize.cpp)
target_link_libraries(consumer_example PRIVATE weightcast)

add_executable(kernel_digests ../portable/kernel_digests.cpp)
target_link_libraries(kernel_digests PRIVATE weightcast weightcast_internals)

# What runs on the executor's threads, again under ThreadSanitizer. These objects take the place of
# their twins in the library, which saves compiling all of it twice.
set(threaded core/* io/* encodings/* transforms/* adapters/merge/patched convert/execute/*)
list(TRANSFORM threaded REPLACE ".+" "${PROJECT_SOURCE_DIR}/src/\\0.cpp")
file(GLOB_RECURSE threaded CONFIGURE_DEPENDS ${threaded})
add_library(raced OBJECT EXCLUDE_FROM_ALL ${threaded})
compile_in_groups(raced)
target_link_libraries(raced PUBLIC weightcast weightcast_internals)
target_compile_options(raced PUBLIC -fsanitize=thread -O0 -g1)
target_link_options(raced PUBLIC -fsanitize=thread)

add_executable(raced_tests EXCLUDE_FROM_ALL execute_test.cpp shared_reads_test.cpp)
target_link_libraries(raced_tests PRIVATE raced GTest::gmock GTest::gtest_main)
add_executable(raced_command EXCLUDE_FROM_ALL $<TARGET_OBJECTS:weightcast_command>)
target_link_libraries(raced_command PRIVATE raced)
set_target_properties(raced raced_tests PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
add_custom_target(races DEPENDS raced_tests raced_command)
