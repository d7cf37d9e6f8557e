find_package(benchmark REQUIRED)

add_executable(kernel_benchmark kernel_benchmark.cpp)
target_link_libraries(kernel_benchmark PRIVATE
  weightcast weightcast_internals benchmark::benchmark ${CMAKE_DL_LIBS})
