#include "call.hpp"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <tuple>

#include "error.hpp"

namespace gemmsmith {
namespace {

constexpr i64 kMaxExtent = (i64{1} << 31) - (1 << 16);  // leaves room to round up to a tile
constexpr i64 kMaxStride = i64{1} << 56;
constexpr int kMaxSplits = 4096;
constexpr const char* kNames[kOperands] = {"a", "b", "c", "d", "bias", "scale_a", "scale_b", ""};

bool is_aligned(const Matrix& matrix, i64 stride) {
  return (reinterpret_cast<std::intptr_t>(matrix.data) | stride | matrix.batch_stride) % 16 == 0;
}

Element element_of(gemmsmith_dtype dtype, const char* name) {
  require(dtype >= GEMMSMITH_F16 && dtype <= GEMMSMITH_E5M2_FNUZ, name, " has an unknown dtype");
  return static_cast<Element>(dtype >= GEMMSMITH_E4M3_FNUZ ? dtype - 2 : dtype);
}

Element input_element(gemmsmith_dtype dtype, const char* name, const Table& table) {
  const Element element = element_of(dtype, name);
  const Fp8 encoding = dtype >= GEMMSMITH_E4M3_FNUZ ? Fp8::fnuz : Fp8::ocp;
  if (element >= Element::fp8 && table.fp8 == Fp8::none) {
    fail(GEMMSMITH_UNSUPPORTED, table.architecture, " has no hardware support for fp8 or bf8");
  }
  if (element >= Element::fp8 && table.fp8 != encoding) {
    const char* const names[] = {"", "OCP", "fnuz"};
    fail(GEMMSMITH_UNSUPPORTED, name, " is ", name_of(element), " in the ",
         names[static_cast<int>(encoding)], " encoding, but ", table.architecture, " reads ",
         names[static_cast<int>(table.fp8)], "; convert it first");
  }
  return element;
}

Type output_type(gemmsmith_dtype dtype, const char* name, Element input) {
  const Element element = element_of(dtype, name);
  if (element > Element::i32 || (element == Element::i32 && input != Element::i8)) {
    fail(GEMMSMITH_UNSUPPORTED, name, " cannot be ", name_of(element), " with ", name_of(input),
         " inputs: use f16, bf16, f32 or, with i8 inputs, i32");
  }
  return static_cast<Type>(element);
}

void check_pointer(const void* data, int size, i64 stride, i64 batch_stride, const char* name) {
  require(data != nullptr, name, " is null");
  require(reinterpret_cast<std::uintptr_t>(data) % size == 0, name, " is not aligned to its ", size,
          "-byte elements");
  require(stride >= 0 && batch_stride >= 0, name, " has a negative stride");
  require(stride < kMaxStride && batch_stride < kMaxStride, name, "'s strides overflow");
}

Matrix to_matrix(const gemmsmith_matrix& matrix, i64 rows, i64 columns, i64 batch,
                 const char* name) {
  const i64 size = size_of(element_of(matrix.dtype, name));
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

Matrix transposed(Matrix matrix) {
  std::swap(matrix.row_stride, matrix.column_stride);
  return matrix;
}

// A vector along N, as a matrix that repeats it in every row.
Matrix to_matrix(const gemmsmith_vector& vector, const char* name) {
  if (vector.data == nullptr) return {};
  const int size = size_of(element_of(vector.dtype, name));
  check_pointer(vector.data, size, vector.stride, vector.batch_stride, name);
  return {static_cast<char*>(const_cast<void*>(vector.data)), 0, vector.stride * size,
          vector.batch_stride * size};
}

// D' = B' A'. A and B are both seen as [rows, K], so they only change places.
void transpose(Problem& problem) {
  std::swap(problem.m, problem.n);
  std::swap(problem.operands[kA], problem.operands[kB]);
  for (const Operand operand : {kC, kD, kBias, kScaleA, kScaleB}) {
    problem.operands[operand] = transposed(problem.operands[operand]);
  }
}

}  // namespace

const char* name_of(Element element) {
  constexpr const char* kElements[] = {"f16", "bf16", "f32", "i32", "i8", "fp8", "bf8"};
  return kElements[static_cast<int>(element)];
}

Call::Call(const gemmsmith_call& call, const Table& table)
    : grouping(static_cast<Grouping>(call.grouping)),
      groups(static_cast<int>(call.count)),
      offsets(call.offsets),
      split_k(call.split_k),
      atomic(call.atomic != 0),
      max_compute_units(call.max_compute_units),
      kernel(call.kernel) {
  require(grouping >= Grouping::batch && grouping <= Grouping::ragged_k, "unknown grouping");
  require(call.activation >= GEMMSMITH_IDENTITY && call.activation <= GEMMSMITH_SILU,
          "unknown activation");
  require(call.count >= 0 && call.count <= kMaxExtent, "count is ", call.count, ", outside 0 to ",
          kMaxExtent);
  require(split_k >= 0 && split_k <= kMaxSplits, "split_k is ", split_k, ", outside 0 to ",
          kMaxSplits);
  require(max_compute_units >= 0, "max_compute_units is negative");
  if (grouping == Grouping::list && groups == 0) return;
  require(call.problems != nullptr, "problems is null");
  if (grouping >= Grouping::ragged_m && groups > 0) {
    check_pointer(offsets, sizeof(int), 0, 0, "offsets");
  }

  const gemmsmith_problem& first = call.problems[0];
  const Element a = elements[kA] = input_element(first.a.dtype, "a", table);
  const Element b = elements[kB] = input_element(first.b.dtype, "b", table);
  if (a == Element::i32 || (a != b && (a < Element::fp8 || b < Element::fp8))) {
    fail(GEMMSMITH_UNSUPPORTED, "a is ", name_of(a), " and b is ", name_of(b),
         ": both must be f16, bf16, f32 or i8, or each fp8 or bf8");
  }
  epilogue = {.alpha = call.alpha,
              .beta = call.beta,
              .c_type = call.beta == 0 ? Type::f32 : output_type(first.c.dtype, "c", a),
              .d_type = output_type(first.d.dtype, "d", a),
              .bias_type = first.bias.data ? output_type(first.bias.dtype, "bias", a) : Type::f32,
              .activation = static_cast<Activation>(call.activation),
              .plain = call.activation == GEMMSMITH_IDENTITY,
              .aligned = true};

  if (grouping == Grouping::list) list_.resize(groups);
  const std::span<Problem> all = grouping == Grouping::list ? list_ : std::span(&single_, 1);
  // Transposing would make N ragged, so such a D is written by columns instead.
  bool column_major = grouping != Grouping::ragged_m;
  for (size_t i = 0; i < all.size(); ++i) {
    all[i] = convert(call.problems[i], first);
    check_overlaps(all[i]);
    column_major &= all[i].m == 0 || call.problems[i].d.layout == GEMMSMITH_COLUMN_MAJOR;
  }
  if (column_major) std::swap(elements[kA], elements[kB]);
  for (Problem& problem : all) {
    if (column_major) transpose(problem);
    survey(problem);
  }
  if (grouping == Grouping::list) check_overlaps_between_problems(*this);
}

Problem Call::convert(const gemmsmith_problem& given, const gemmsmith_problem& first) const {
  const auto [m, n, k] = std::tuple(given.m, given.n, given.k);
  require(std::min({m, n, k}) >= 0 && std::max({m, n, k}) <= kMaxExtent, "the sizes ", m, "x", n,
          "x", k, " are outside 0 to ", kMaxExtent);
  const bool ragged_m = grouping == Grouping::ragged_m;
  if (m == 0 || n == 0 || (groups == 0 && !ragged_m)) return {};
  require(given.a.dtype == first.a.dtype && given.b.dtype == first.b.dtype &&
              given.d.dtype == first.d.dtype &&
              (epilogue.beta == 0 || given.c.dtype == first.c.dtype) &&
              (!given.bias.data || (first.bias.data && given.bias.dtype == first.bias.dtype)),
          "all problems of a list must have the types of the first");

  Problem problem{static_cast<int>(m), static_cast<int>(n), 0, {}};
  Matrix* const operands = problem.operands;
  const int outputs = ragged_m ? 1 : batch();
  operands[kD] = to_matrix(given.d, m, n, outputs, "d");
  require(outputs == 1 || operands[kD].batch_stride != 0, "d has a batch stride of 0");
  if (epilogue.beta != 0) operands[kC] = to_matrix(given.c, m, n, outputs, "c");
  operands[kBias] = to_matrix(given.bias, "bias");
  if (k == 0 || epilogue.alpha == 0 || groups == 0) return problem;

  problem.k = static_cast<int>(k);
  operands[kA] = to_matrix(given.a, m, k, grouping == Grouping::batch ? groups : 1, "a");
  operands[kB] =
      transposed(to_matrix(given.b, k, n, grouping == Grouping::ragged_k ? 1 : batch(), "b"));
  for (const gemmsmith_vector* scale : {&given.scale_a, &given.scale_b}) {
    if (scale->data && scale->dtype != GEMMSMITH_F32) {
      fail(GEMMSMITH_UNSUPPORTED, "scales must be f32");
    }
  }
  operands[kScaleA] = transposed(to_matrix(given.scale_a, "scale_a"));
  operands[kScaleB] = to_matrix(given.scale_b, "scale_b");
  return problem;
}

int Call::extent(Axis axis) const {
  return axis == Axis::rows ? single_.m : axis == Axis::columns ? single_.n : groups;
}

Call Call::part(Axis axis, int begin, int end) const {
  Call part = *this;
  Problem& problem = part.single_;
  (axis == Axis::rows ? problem.m : axis == Axis::columns ? problem.n : part.groups) = end - begin;
  for (const Operand operand : {kA, kB, kC, kD, kBias, kScaleA, kScaleB}) {
    Matrix& matrix = problem.operands[operand];
    const i64 down = operand == kB ? 0 : matrix.row_stride;
    const i64 across = operand == kA ? 0 : operand == kB ? matrix.row_stride : matrix.column_stride;
    matrix.data += begin * (axis == Axis::rows      ? down
                            : axis == Axis::columns ? across
                                                    : matrix.batch_stride);
  }
  return part;
}

int Call::element_bytes(Operand operand) const {
  switch (operand) {
    case kA:
    case kB:
      return size_of(elements[operand]);
    case kC:
      return size_of(epilogue.c_type);
    case kD:
      return size_of(epilogue.d_type);
    case kBias:
      return size_of(epilogue.bias_type);
    default:
      return sizeof(float);
  }
}

Footprint Call::footprint(const Problem& problem, Operand operand) const {
  const Matrix& matrix = problem.operands[operand];
  return {matrix, operand == kB ? problem.n : problem.m, operand <= kB ? problem.k : problem.n,
          matrix.batch_stride == 0 ? 1 : batch(), element_bytes(operand)};
}

void Call::check_overlaps(const Problem& problem) const {
  const Footprint d = footprint(problem, kD);
  require(!d.overlaps_itself(), "the batches of d overlap each other");
  const bool in_place =
      std::memcmp(&problem.operands[kC], &problem.operands[kD], sizeof(Matrix)) == 0 &&
      element_bytes(kC) == element_bytes(kD);
  for (const Operand operand : {kA, kB, kC, kBias, kScaleA, kScaleB}) {
    if (problem.operands[operand].data == nullptr || (operand == kC && in_place)) continue;
    require(!d.overlaps(footprint(problem, operand)), "the output overlaps ", kNames[operand]);
  }
}

void Call::survey(const Problem& problem) {
  if (problem.m == 0) return;
  writes = true;
  for (const Operand operand : {kC, kD, kBias, kScaleA, kScaleB}) {
    const Matrix& matrix = problem.operands[operand];
    if (matrix.data == nullptr) continue;
    const bool one_factor = operand >= kScaleA && matrix.row_stride == 0 &&
                            matrix.column_stride == 0 && epilogue.d_type != Type::i32;
    epilogue.plain &= operand == kD || one_factor;
    epilogue.aligned &=
        matrix.column_stride == 0 ||
        (matrix.column_stride == element_bytes(operand) && is_aligned(matrix, matrix.row_stride));
  }
  epilogue.plain &= epilogue.d_type != Type::i32 || epilogue.alpha == 1;
  if (problem.k == 0) return;
  multiplies = true;
  for (const Operand operand : {kA, kB}) {
    const Matrix& matrix = problem.operands[operand];
    const i64 size = element_bytes(operand);
    InputTraits& traits = inputs[operand];
    // A ragged axis has groups that start anywhere, so it cannot be the contiguous one.
    traits.aligned[true] &= matrix.column_stride == size && is_aligned(matrix, matrix.row_stride) &&
                            grouping != Grouping::ragged_k;
    traits.aligned[false] &= matrix.row_stride == size &&
                             is_aligned(matrix, matrix.column_stride) &&
                             (grouping != Grouping::ragged_m || operand == kB);
    traits.whole_chunks[true] &= problem.k * size % 16 == 0;
    traits.whole_chunks[false] &= (operand == kA ? problem.m : problem.n) * size % 16 == 0;
    traits.widest_stride =
        std::max({traits.widest_stride, matrix.row_stride, matrix.column_stride});
  }
}

}  // namespace gemmsmith
