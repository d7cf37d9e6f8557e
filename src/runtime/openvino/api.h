#pragma once

// The part of OpenVINO's C API that is used, as it has been since 2025.1.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "io/process.h"

namespace weightcast::runtime::ov {

struct Compiled;
struct Core;
struct Graph;
struct Port;
struct Request;
struct Value;

struct Extents {
  std::int64_t rank;
  std::int64_t* sizes;
};

struct Interval {
  std::int64_t min;
  std::int64_t max;
};

struct PartialShape {
  Interval rank;
  Interval* sizes;
};

struct Devices {
  char** names;
  std::size_t count;
};

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

/// The one status that comes without a message.
inline constexpr int bad_argument = -14;

/// OpenVINO's functions. Those that return an int return 0 for success.
struct Api {
  io::SharedLibrary library;
  std::string version;

#define WEIGHTCAST_OV(name, ...) \
  std::add_pointer_t<__VA_ARGS__> name = library.function<__VA_ARGS__>("ov_" #name)
  WEIGHTCAST_OV(get_last_err_msg, char*());
  WEIGHTCAST_OV(free, void(char*));
  WEIGHTCAST_OV(core_create, int(Core**));
  WEIGHTCAST_OV(core_free, void(Core*));
  WEIGHTCAST_OV(core_set_property, int(Core*, const char* device, ...));
  WEIGHTCAST_OV(core_get_property, int(Core*, const char* device, const char* key, char**));
  WEIGHTCAST_OV(core_get_available_devices, int(Core*, Devices*));
  WEIGHTCAST_OV(available_devices_free, void(Devices*));
  WEIGHTCAST_OV(core_read_model, int(Core*, const char* path, const char* weights, Graph**));
  WEIGHTCAST_OV(core_read_model_from_memory_buffer,
                int(Core*, const char*, std::size_t, Value* weights, Graph**));
  WEIGHTCAST_OV(core_compile_model,
                int(Core*, Graph*, const char* device, std::size_t texts, Compiled**, ...));
  WEIGHTCAST_OV(model_reshape, int(Graph*, const char**, const PartialShape*, std::size_t));
  WEIGHTCAST_OV(model_reshape_by_port_indexes,
                int(Graph*, const std::size_t*, const PartialShape*, std::size_t));
  WEIGHTCAST_OV(model_const_input_by_name, int(Graph*, const char*, Port**));
  WEIGHTCAST_OV(model_const_output_by_name, int(Graph*, const char*, Port**));
  WEIGHTCAST_OV(output_const_port_free, void(Port*));
  WEIGHTCAST_OV(model_free, void(Graph*));
  WEIGHTCAST_OV(compiled_model_get_property, int(Compiled*, const char* key, char**));
  WEIGHTCAST_OV(compiled_model_create_infer_request, int(Compiled*, Request**));
  WEIGHTCAST_OV(compiled_model_free, void(Compiled*));
  WEIGHTCAST_OV(infer_request_set_tensor, int(Request*, const char*, Value*));
  WEIGHTCAST_OV(infer_request_set_input_tensor_by_index, int(Request*, std::size_t, Value*));
  WEIGHTCAST_OV(infer_request_infer, int(Request*));
  WEIGHTCAST_OV(infer_request_get_tensor, int(Request*, const char*, Value**));
  WEIGHTCAST_OV(infer_request_get_output_tensor_by_index, int(Request*, std::size_t, Value**));
  WEIGHTCAST_OV(infer_request_free, void(Request*));
  WEIGHTCAST_OV(tensor_create, int(int type, Extents, Value**));
  WEIGHTCAST_OV(tensor_create_from_host_ptr, int(int type, Extents, void*, Value**));
  WEIGHTCAST_OV(tensor_get_element_type, int(Value*, int*));
  WEIGHTCAST_OV(tensor_get_shape, int(Value*, Extents*));
  WEIGHTCAST_OV(tensor_data, int(Value*, void**));
  WEIGHTCAST_OV(tensor_free, void(Value*));
  WEIGHTCAST_OV(shape_free, int(Extents*));
#undef WEIGHTCAST_OV
};

/// Loads OpenVINO on first use.
const Api& api();

/// Throws the last error's message, unless the status is 0.
void check(int status);

/// Calls a function whose last argument receives a new object.
template <typename T, typename Create, typename... Arguments>
Owned<T> make(void (*release)(T*), Create create, Arguments... arguments) {
  T* object = nullptr;
  check(create(arguments..., &object));
  return {object, release};
}

}  // namespace weightcast::runtime::ov
