// Reads and writes the caller's structures at the sizes that its own header gave them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>

#include "error.hpp"

namespace gemmsmith {

// A field added in padding would be read from bytes that an older program never set.
static_assert(sizeof(gemmsmith_call) == offsetof(gemmsmith_call, source_rows) + sizeof(int64_t));
static_assert(sizeof(gemmsmith_problem) ==
              offsetof(gemmsmith_problem, sums_b) + sizeof(gemmsmith_vector));
static_assert(sizeof(gemmsmith_layer) == offsetof(gemmsmith_layer, epilogue) + sizeof(char*));
static_assert(sizeof(gemmsmith_choice) == offsetof(gemmsmith_choice, reserved) + sizeof(int));

// `min_size` is the structure's size in the first header of this SONAME.
inline void check_size(size_t size, size_t min_size, const char* name) {
  constexpr size_t kMaxSize = 4096;
  require(size >= min_size && size <= kMaxSize && size % 8 == 0, name, " is ", size,
          ", which no gemmsmith.h gives: start the call from gemmsmith_default_call, and compile a "
          "program older than version 0.3 again");
}

// Fields that the caller's header lacks read as 0. Fields that our header lacks must be 0.
template <class T>
T read_sized(const void* array, size_t index, size_t size, const char* name) {
  const char* const bytes = static_cast<const char*>(array) + index * size;
  const size_t known = std::min(size, sizeof(T));
  if (std::any_of(bytes + known, bytes + size, [](char byte) { return byte != 0; })) {
    fail(GEMMSMITH_UNSUPPORTED, name, " sets a field that is newer than libgemmsmith ",
         gemmsmith_version(), "; update the library");
  }
  T value{};
  std::memcpy(&value, bytes, known);
  return value;
}

inline gemmsmith_call read_call(const gemmsmith_call* call) {
  require(call != nullptr, "call is null");
  check_size(call->size, 112, "call.size");
  const auto read = read_sized<gemmsmith_call>(call, 0, call->size, "the call");
  check_size(read.problem_size, 520, "call.problem_size");
  check_size(read.choice_size, 80, "call.choice_size");
  return read;
}

inline gemmsmith_layer read_layer(const gemmsmith_layer* layer) {
  require(layer != nullptr, "layer is null");
  require(layer->size >= 304 && layer->size <= 4096, "layer.size is ", layer->size,
          "; set it to sizeof(gemmsmith_layer)");
  return read_sized<gemmsmith_layer>(layer, 0, layer->size, "the layer");
}

inline gemmsmith_problem read_problem(const gemmsmith_call& call, size_t index) {
  return read_sized<gemmsmith_problem>(call.problems, index, call.problem_size, "a problem");
}

inline void write_choice(const gemmsmith_call& call, gemmsmith_choice* choices, size_t index,
                         const gemmsmith_choice& choice) {
  char* const bytes = reinterpret_cast<char*>(choices) + index * call.choice_size;
  std::memset(bytes, 0, call.choice_size);
  std::memcpy(bytes, &choice, std::min(call.choice_size, sizeof choice));
}

}  // namespace gemmsmith
