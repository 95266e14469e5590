// Checks one operand as the C API gives it, and turns it into the form that kernels take.
#pragma once

#include "gemmsmith/gemmsmith.h"
#include "library/table.hpp"

namespace gemmsmith {

constexpr i64 divide_up(i64 a, i64 b) { return (a + b - 1) / b; }
constexpr i64 round_up(i64 a, i64 b) { return divide_up(a, b) * b; }

constexpr int size_of(Element element) {
  return element >= Element::i8 ? 1 : element >= Element::f32 ? 4 : 2;
}
constexpr int size_of(Type type) { return size_of(static_cast<Element>(type)); }
const char* name_of(Element element);
constexpr bool is_fp8(Element element) {
  return element == Element::fp8 || element == Element::bf8;
}

// Errors begin with the operand's `name`.
Element element_of(gemmsmith_dtype dtype, const char* name);
// Like `element_of`, but also requires that the architecture supports the type.
Element native_element(gemmsmith_dtype dtype, const char* name, const Table& table);
void check_pointer(const void* data, int size, i64 stride, i64 batch_stride, const char* name);
Matrix to_matrix(const gemmsmith_matrix& matrix, i64 rows, i64 columns, i64 batch,
                 const char* name);
Matrix to_matrix(const gemmsmith_array& array, const char* name);
// Refuses an array of several elements whose strides were left at 0.
void require_stride(const gemmsmith_array& array, i64 elements, const char* name);

// A vector along N, as an array that repeats it in every row.
gemmsmith_array as_row(const gemmsmith_vector& vector);
gemmsmith_array transposed(gemmsmith_array array);
Matrix transposed(Matrix matrix);

}  // namespace gemmsmith
