# A project outside the tree, with which the tests build the manual's examples against the
# installed library.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES CXX)

set(SOURCE quantize.cpp CACHE FILEPATH "The program to build")
find_package(weightcast 0.1 REQUIRED)
add_executable(example ${SOURCE})
target_link_libraries(example PRIVATE weightcast::weightcast)
