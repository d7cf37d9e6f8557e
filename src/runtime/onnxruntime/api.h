#pragma once

// The part of ONNX Runtime's C API that is used. The API is a table of functions that only ever
// grows, so each is declared by its position in it.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

namespace weightcast::runtime::ort {

struct Environment;
struct MemoryInfo;
struct ProviderOptions;
struct Session;
struct SessionOptions;
struct Status;
struct TensorInfo;
struct Value;

using Texts = const char* const*;

struct Library {
  void* const* table;
  std::string version;
  std::string file;
  Environment* environment;
};

/// Loads ONNX Runtime on first use.
const Library& library();

/// Throws the status's message, unless it is null.
void check(Status* status);

template <typename... Arguments>
struct Function {
  int position;

  void operator()(Arguments... arguments) const {
    check(reinterpret_cast<Status* (*)(Arguments...)>(library().table[position])(arguments...));
  }
};

struct Release {
  int position;

  void operator()(void* object) const {
    reinterpret_cast<void (*)(void*)>(library().table[position])(object);
  }
};

template <typename T>
using Owned = std::unique_ptr<T, Release>;

// clang-format off
inline constexpr Function<Environment*, const char*, SessionOptions*, Session**> create_session{7};
inline constexpr Function<Environment*, const void*, std::size_t, SessionOptions*, Session**> create_session_from_array{8};
inline constexpr Function<Session*, void*, Texts, Value* const*, std::size_t, Texts, std::size_t, Value**> run{9};
inline constexpr Function<SessionOptions**> create_session_options{10};
inline constexpr Function<SessionOptions*, SessionOptions**> clone_session_options{12};
inline constexpr Function<SessionOptions*, int> set_execution_mode{13};
inline constexpr Function<SessionOptions*> disable_memory_pattern{17};
inline constexpr Function<SessionOptions*> disable_memory_arena{19};
inline constexpr Function<SessionOptions*, int> set_optimization_level{23};
inline constexpr Function<SessionOptions*, int> set_intra_op_threads{24};
inline constexpr Function<SessionOptions*, int> set_inter_op_threads{25};
inline constexpr Function<MemoryInfo*, void*, std::size_t, const std::int64_t*, std::size_t, int, Value**> wrap_tensor{49};
inline constexpr Function<Value*, void**> tensor_data{51};
inline constexpr Function<const TensorInfo*, int*> element_type{60};
inline constexpr Function<const TensorInfo*, std::size_t*> rank{61};
inline constexpr Function<const TensorInfo*, std::int64_t*, std::size_t> dimensions{62};
inline constexpr Function<Value*, TensorInfo**> tensor_info{65};
inline constexpr Function<int, int, MemoryInfo**> create_cpu_memory_info{69};
inline constexpr Function<SessionOptions*, const char*, std::int64_t> fix_dimension{124};
inline constexpr Function<char***, int*> available_providers{125};
inline constexpr Function<char**, int> release_available_providers{126};
inline constexpr Function<SessionOptions*, const char*, const char*> add_config_entry{130};
inline constexpr Function<SessionOptions*, const char*, Texts, Texts, std::size_t> append_provider{216};
inline constexpr Function<SessionOptions*, Texts, char* const*, const std::size_t*, std::size_t> add_files_in_memory{279};
// clang-format on

inline constexpr Release release_memory_info{94};
inline constexpr Release release_session{95};
inline constexpr Release release_value{96};
inline constexpr Release release_tensor_info{99};
inline constexpr Release release_session_options{100};

/// Calls a function whose last argument receives a new object.
template <typename T, typename Create, typename... Arguments>
Owned<T> make(Release release, Create create, Arguments... arguments) {
  T* object = nullptr;
  create(arguments..., &object);
  return {object, release};
}

}  // namespace weightcast::runtime::ort
