// Checks one operand as the C API gives it, and turns it into the form that kernels take.
#pragma once

#include <string>
#include <utility>

#include "gemmsmith/gemmsmith.h"
#include "library/table.hpp"

namespace gemmsmith {

constexpr i64 divide_up(i64 a, i64 b) { return (a + b - 1) / b; }
constexpr i64 round_up(i64 a, i64 b) { return divide_up(a, b) * b; }

struct TypeRow {
  const char* name;
  int values;
  unsigned uses;
  Type accumulator;
  gemmsmith_dtype dtype;
};
inline constexpr TypeRow kTypeRows[] = {
#define TYPE(name, bytes, values, uses, accumulator, output, dtype, ...) \
  {#name, values, uses, Type::accumulator, GEMMSMITH_##dtype},
#include "../../configs/types.def"
};
constexpr const TypeRow& row_of(Type type) { return kTypeRows[std::to_underlying(type)]; }
constexpr bool is_fp8(Type type) { return (row_of(type).uses & kFp8) != 0; }

inline constexpr const char* kFormatNames[] = {
    "none",
#define FORMAT(name, ...) #name,
#include "../../configs/weights.def"
};
constexpr const char* name_of(Weights format) { return kFormatNames[std::to_underlying(format)]; }

struct OperandRow {
  Operand operand;
  const char* name;
  Use use;
  Operand transposed;
};
// Every operand that the caller supplies.
inline constexpr OperandRow kOperandRows[] = {
#define OPERAND(name, field, use, shape, transposed) {name, #field, use, transposed},
#include "../../configs/operands.def"
};

// Errors begin with the operand's `name`.
Type type_of(gemmsmith_dtype dtype, const char* name);
void require_hardware(gemmsmith_dtype dtype, const char* name, const Table& table);
// Lists the types that have some uses, and none of the `unwanted` ones, for a message.
std::string types_for(unsigned uses, unsigned unwanted);
void check_pointer(const void* data, int size, i64 stride, i64 batch_stride, const char* name);
Matrix to_matrix(const gemmsmith_matrix& matrix, i64 rows, i64 columns, i64 batch,
                 const char* name);
Matrix to_matrix(const gemmsmith_array& array, const char* name);
// Refuses an array of several elements whose strides were left at 0.
void require_stride(const gemmsmith_array& array, i64 elements, const char* name);

gemmsmith_array to_array(const gemmsmith_vector& vector, Shape shape);
inline gemmsmith_array to_array(const gemmsmith_array& array, Shape /*shape*/) { return array; }
inline Matrix transposed(const Matrix& matrix) {
  return {matrix.data, matrix.column_stride, matrix.row_stride, matrix.batch_stride};
}

}  // namespace gemmsmith
