cmake_minimum_required(VERSION 3.22)
project(weightcast VERSION 0.1.0 LANGUAGES CXX)

option(WEIGHTCAST_TESTS "Build the unit tests" OFF)
option(WEIGHTCAST_BENCHMARKS "Build the kernel benchmark" OFF)
option(WEIGHTCAST_PYTHON "Build the Python module, as pip always does" OFF)
option(WEIGHTCAST_UNITY "Compile files in groups, which halves the time of a build" ON)
option(WEIGHTCAST_WERROR "Treat warnings as errors" OFF)
option(WEIGHTCAST_SANITIZE "Build with ASan, UBSan and the fuzzer, which needs Clang" OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

include(GNUInstallDirs)
include(cmake/dependencies.cmake)
include(cmake/unity.cmake)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(CLI11 2.1 REQUIRED)

# A fused multiply-add rounds differently, and the bytes must not depend on the processor.
add_compile_options(-ffp-contract=off -Wall -Wextra -Wshadow -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC's flow analysis raises these inside fmt and libstdc++, where nothing is wrong.
  add_compile_options(-Wno-stringop-overflow -Wno-restrict -Wno-maybe-uninitialized)
endif()
if(WEIGHTCAST_WERROR)
  add_compile_options(-Werror)
endif()
if(WEIGHTCAST_SANITIZE)
  include(cmake/sanitizers.cmake)
endif()

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.cpp)
file(GLOB_RECURSE command_sources CONFIGURE_DEPENDS src/cli/*.cpp)
list(REMOVE_ITEM library_sources ${command_sources})
add_library(weightcast ${library_sources})
add_library(weightcast::weightcast ALIAS weightcast)
# Highway and Eigen need their files to themselves, and about.cpp has a flag of its own.
# tests/unit replaces patched.cpp and execute.cpp with twins built for ThreadSanitizer.
compile_in_groups(weightcast /kernels/vector/ "/(decompose|about|patched|execute)\\.cpp$")
include(cmake/families.cmake)
target_compile_features(weightcast PUBLIC cxx_std_20)
target_include_directories(weightcast PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_source_files_properties(src/commands/about.cpp PROPERTIES
  COMPILE_DEFINITIONS WEIGHTCAST_VERSION="${PROJECT_VERSION}")

# For the command, the tests and the benchmark, which also see the library's own headers.
add_library(weightcast_internals INTERFACE)
target_include_directories(weightcast_internals INTERFACE src)
target_link_libraries(weightcast_internals INTERFACE fmt::fmt nlohmann_json::nlohmann_json)

target_link_libraries(weightcast PRIVATE
  $<BUILD_INTERFACE:weightcast_internals> $<BUILD_INTERFACE:curl_headers>
  $<BUILD_INTERFACE:Eigen3::Eigen>
  fmt::fmt hwy::hwy OpenSSL::Crypto PkgConfig::re2 PkgConfig::utf8proc PkgConfig::yaml
  pugixml::pugixml Threads::Threads ZLIB::ZLIB ${CMAKE_DL_LIBS})
target_link_libraries(weightcast PRIVATE PNG::PNG)

add_executable(weightcast_command ${command_sources})
compile_in_groups(weightcast_command "/parser\\.cpp$")
set_target_properties(weightcast_command PROPERTIES OUTPUT_NAME weightcast)
target_link_libraries(weightcast_command PRIVATE weightcast weightcast_internals CLI11::CLI11)

if(NOT SKBUILD)
  include(cmake/install.cmake)
endif()
if(WEIGHTCAST_PYTHON OR SKBUILD)
  add_subdirectory(python)
endif()

if(WEIGHTCAST_TESTS)
  enable_testing()
  add_subdirectory(tests/unit)
  add_subdirectory(fuzz)
endif()
if(WEIGHTCAST_BENCHMARKS)
  add_subdirectory(bench)
endif()
