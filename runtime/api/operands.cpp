#include "api/operands.hpp"

#include <algorithm>
#include <cstdint>

#include "error.hpp"

namespace gemmsmith {

Type type_of(gemmsmith_dtype dtype, const char* name) {
  switch (dtype) {
#define WITHOUT_COMPUTE_TYPES
#define TYPE(name, bytes, values, uses, accumulator, output, dtype, ...) FNUZ(name, dtype, )
#define FNUZ(name, dtype, ...) \
  case GEMMSMITH_##dtype:      \
    return Type::name;
#include "../../configs/types.def"
  }
  fail(GEMMSMITH_INVALID_ARGUMENT, name, " has an unknown dtype");
}

void require_hardware(gemmsmith_dtype dtype, const char* name, const Table& table) {
  const TypeRow& type = row_of(type_of(dtype, name));
  if ((type.uses & kMx) != 0 && !table.has_mx) {
    fail(GEMMSMITH_UNSUPPORTED, name, " is ", type.name, ", but ", table.architecture,
         " has no hardware support for MX formats");
  }
  const Fp8 encoding = dtype == type.dtype ? Fp8::ocp : Fp8::fnuz;
  if ((type.uses & kFp8) == 0 || table.fp8 == encoding) return;
  if (table.fp8 == Fp8::none) {
    fail(GEMMSMITH_UNSUPPORTED, table.architecture, " has no hardware support for fp8 or bf8");
  }
  const char* const names[] = {"", "OCP", "fnuz"};
  fail(GEMMSMITH_UNSUPPORTED, name, " is ", type.name, " in the ",
       names[static_cast<int>(encoding)], " encoding, but ", table.architecture, " reads ",
       names[static_cast<int>(table.fp8)], "; convert it first");
}

std::string types_for(unsigned uses, unsigned unwanted) {
  std::string list;
  for (const TypeRow& type : kTypeRows) {
    if ((type.uses & (uses | unwanted)) == uses)
      list += (list.empty() ? "" : ", ") + std::string(type.name);
  }
  if (const size_t last = list.rfind(','); last != list.npos) list.replace(last, 1, " or");
  return list;
}

void check_pointer(const void* data, int size, i64 stride, i64 batch_stride, const char* name) {
  constexpr i64 kMaxStride = i64{1} << 56;
  require(data != nullptr, name, " is null");
  require(reinterpret_cast<std::uintptr_t>(data) % size == 0, name, " is not aligned to its ", size,
          "-byte elements");
  require(stride >= 0 && batch_stride >= 0, name, " has a negative stride");
  require(stride < kMaxStride && batch_stride < kMaxStride, name, "'s strides overflow");
}

Matrix to_matrix(const gemmsmith_matrix& matrix, i64 rows, i64 columns, i64 batch,
                 const char* name) {
  const i64 size = size_of(type_of(matrix.dtype, name));
  const bool row_major = matrix.layout == GEMMSMITH_ROW_MAJOR;
  require(row_major || matrix.layout == GEMMSMITH_COLUMN_MAJOR, name, " has an unknown layout");
  check_pointer(matrix.data, static_cast<int>(size), matrix.ld, matrix.batch_stride, name);
  const i64 length = row_major ? columns : rows;
  const i64 lines = row_major ? rows : columns;
  require(lines == 1 || matrix.ld >= length, "the leading dimension of ", name, " is ", matrix.ld,
          ", less than the ", length, " elements of its ", row_major ? "rows" : "columns");
  // The stride of a single line means nothing, so it need not spoil the alignment.
  const i64 stride = lines == 1 ? round_up(length * size, 16) : matrix.ld * size;
  return {static_cast<char*>(matrix.data), row_major ? stride : size, row_major ? size : stride,
          batch > 1 ? matrix.batch_stride * size : 0};
}

Matrix to_matrix(const gemmsmith_array& array, const char* name) {
  const int size = size_of(type_of(array.dtype, name));
  const i64 row_stride = array.row_stride == GEMMSMITH_REPEAT ? 0 : array.row_stride;
  const i64 column_stride = array.column_stride == GEMMSMITH_REPEAT ? 0 : array.column_stride;
  check_pointer(array.data, size, row_stride, array.batch_stride, name);
  check_pointer(array.data, size, column_stride, 0, name);
  require(std::min(row_stride, column_stride) <= 1, name, " has no contiguous axis");
  return {static_cast<char*>(const_cast<void*>(array.data)), row_stride * size,
          column_stride * size, array.batch_stride * size};
}

void require_stride(const gemmsmith_array& array, i64 elements, const char* name) {
  require(
      array.data == nullptr || elements <= 1 || array.row_stride != 0 || array.column_stride != 0,
      name,
      " has no stride, so only its first value would be read. Give one, such as 1, or "
      "GEMMSMITH_REPEAT if that is meant");
}

gemmsmith_array to_array(const gemmsmith_vector& vector, Shape shape) {
  return {vector.data, vector.dtype, shape == Shape::m ? vector.stride : 0,
          shape == Shape::n ? vector.stride : 0, vector.batch_stride};
}

}  // namespace gemmsmith
