find_package(GTest REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(unit_tests ${sources})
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
