# A project outside the tree, built by the tests against the installed library.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES CXX)

find_package(weightcast 0.1 REQUIRED)
add_executable(quantize quantize.cpp)
target_link_libraries(quantize PRIVATE weightcast::weightcast)
