// Short vectors for compilers that have no ext_vector_type.
#pragma once

namespace gemmsmith {

template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Vec {
  T elements[N];
  GS_DEVICE T& operator[](int i) { return elements[i]; }
  GS_DEVICE const T& operator[](int i) const { return elements[i]; }
};

}  // namespace gemmsmith
