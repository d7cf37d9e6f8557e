# What the library links. Installed too, since a static library hands these on to its users.
find_package(Threads REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(hwy 1.0 REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(pugixml 1.11 REQUIRED)
find_package(ZLIB REQUIRED)
find_package(PNG REQUIRED)

# Debian ships no CMake package for these.
find_package(PkgConfig REQUIRED)
pkg_check_modules(re2 REQUIRED IMPORTED_TARGET re2)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
pkg_check_modules(yaml REQUIRED IMPORTED_TARGET yaml-0.1)

# Eigen is all headers, and of libcurl, which is loaded when first needed, the build takes only those.
if(PROJECT_NAME STREQUAL "weightcast")
  find_package(Eigen3 3.4 REQUIRED NO_MODULE)
  find_package(CURL 7.68 REQUIRED)
  add_library(curl_headers INTERFACE)
  target_include_directories(curl_headers SYSTEM INTERFACE ${CURL_INCLUDE_DIRS})
endif()
