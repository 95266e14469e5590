#include "api/call.hpp"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <tuple>

#include "api/sized.hpp"
#include "error.hpp"

namespace gemmsmith {
namespace {

constexpr i64 kMaxExtent = (i64{1} << 31) - (1 << 16);  // leaves room to round up to a tile
constexpr int kMaxSplits = 4096;
constexpr const char* kNames[kOperands] = {"a",
                                           "b",
                                           "blocks_a",
                                           "blocks_b",
                                           "scale_a",
                                           "scale_b",
                                           "c",
                                           "bias",
                                           "the first input",
                                           "the second input",
                                           "the third input",
                                           "the fourth input",
                                           "scale_d",
                                           "d",
                                           ""};
static_assert(kMaxInputs == GEMMSMITH_MAX_INPUTS);

bool is_aligned(const Matrix& matrix, i64 stride) {
  return (reinterpret_cast<std::intptr_t>(matrix.data) | stride | matrix.batch_stride) % 16 == 0;
}

// D' = B' A'. A and B are both viewed as [rows, K], so they are only swapped.
void transpose(Problem& problem) {
  std::swap(problem.m, problem.n);
  std::swap(problem.operands[kA], problem.operands[kB]);
  std::swap(problem.operands[kBlocksA], problem.operands[kBlocksB]);
  std::swap(problem.operands[kScaleA], problem.operands[kScaleB]);
  for (Matrix& matrix : std::span(problem.operands).subspan(kScaleA)) matrix = transposed(matrix);
}

}  // namespace

Call::Call(const gemmsmith_call& call, const Library& library)
    : grouping(static_cast<Grouping>(call.grouping)),
      groups(static_cast<int>(call.count)),
      offsets(call.offsets),
      split_k(call.split_k),
      atomic(call.atomic != 0),
      max_compute_units(call.max_compute_units),
      kernel(call.kernel ? call.kernel : "") {
  if (const size_t colon = kernel.find(':'); colon != kernel.npos) {
    const bool is_whole =
        std::from_chars(kernel.begin() + colon + 1, kernel.end(), width).ptr == kernel.end();
    require(is_whole && width > 0, "the kernel ", kernel, " has no width after its colon");
    kernel = kernel.substr(0, colon);
  }
  require(grouping >= Grouping::batch && grouping <= Grouping::ragged_k, "unknown grouping");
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

  const Table& table = library.table();
  const gemmsmith_problem first = read_problem(call, 0);
  const Element a = elements[kA] = native_element(first.a.dtype, "a", table);
  const Element b = elements[kB] = native_element(first.b.dtype, "b", table);
  if (a == Element::i32 || a == Element::e8m0 || (a != b && !(is_fp8(a) && is_fp8(b)))) {
    fail(GEMMSMITH_UNSUPPORTED, "a is ", name_of(a), " and b is ", name_of(b),
         ": both must be f16, bf16, f32, i8 or fp4, or each fp8 or bf8");
  }
  read_epilogue(call, library);
  if (a == Element::fp4) note_scaling(Scaling::mx);

  if (grouping == Grouping::list) list_.resize(groups);
  const std::span<Problem> all = grouping == Grouping::list ? list_ : std::span(&single_, 1);
  // Transposing would make N ragged or M gated, so such a D is written by columns instead.
  bool column_major = grouping != Grouping::ragged_m && gated_parts() == 1;
  for (size_t i = 0; i < all.size(); ++i) {
    const gemmsmith_problem given = read_problem(call, i);
    all[i] = convert(given, first, table);
    check_overlaps(all[i]);
    column_major &= all[i].m == 0 || given.d.layout == GEMMSMITH_COLUMN_MAJOR;
  }
  for (const Operand operand : {kC, kBias, kD}) {
    if (scaling != Scaling::none && epilogue.types[operand] == Type::i32) {
      fail(GEMMSMITH_UNSUPPORTED, kNames[operand],
           " cannot be i32 with block scales, whose sums are f32: use f16, bf16 or f32");
    }
  }
  if (column_major) {
    std::swap(elements[kA], elements[kB]);
    std::swap(block_shifts[kA], block_shifts[kB]);
    for (const Operand of_a : {kBlocksA, kScaleA}) {
      std::swap(epilogue.types[of_a], epilogue.types[of_a + 1]);
      const u32 differ = (epilogue.present >> of_a ^ epilogue.present >> (of_a + 1)) & 1;
      epilogue.present ^= differ * 3 << of_a;
    }
  }
  for (Problem& problem : all) {
    if (column_major) transpose(problem);
    survey(problem);
  }
  if (grouping == Grouping::list) check_overlaps_between_problems(*this);
}

void Call::read_epilogue(const gemmsmith_call& call, const Library& library) {
  require(call.activation >= GEMMSMITH_IDENTITY && call.activation <= GEMMSMITH_SWIGLU,
          "unknown activation");
  require(call.epilogue == nullptr || call.activation == GEMMSMITH_IDENTITY,
          "a custom epilogue takes no activation; put it in the expression");
  if (const char* name = call.activation == GEMMSMITH_SWIGLU ? "swiglu" : call.epilogue) {
    custom = &library.epilogue(name);
  }
  epilogue.alpha = call.alpha;
  epilogue.beta = call.beta;
  epilogue.activation = custom ? Activation::none : static_cast<Activation>(call.activation);
  epilogue.plain = !custom && call.activation == GEMMSMITH_IDENTITY;
  epilogue.aligned = true;
  for (const Operand operand : {kA, kB}) {
    const int block = operand == kA ? call.block_m : call.block_n;
    require(block <= 1 ? block >= 0 : block == kScaleBlock, "block_m and block_n must be 1 or 128");
    block_shifts[operand] = block == kScaleBlock ? std::countr_zero(u32{kScaleBlock}) : 0;
  }
}

void Call::note_scaling(Scaling given) {
  if (size_of(elements[kA]) != 1) fail(GEMMSMITH_UNSUPPORTED, "block scales need 8-bit inputs");
  if (given == Scaling::mx && elements[kA] == Element::i8) {
    fail(GEMMSMITH_UNSUPPORTED, "E8M0 scales need fp8, bf8 or fp4 inputs");
  }
  if (scaling != Scaling::none && scaling != given) {
    fail(GEMMSMITH_UNSUPPORTED, "f32 block scales go with neither E8M0 scales nor fp4 inputs");
  }
  scaling = given;
  if (scaling == Scaling::mx) block_shifts[kA] = block_shifts[kB] = 0;
}

// Checks and records the type of an operand other than A and B.
void Call::note_type(Operand operand, gemmsmith_dtype dtype, const Table& table) {
  const char* const name = kNames[operand];
  const bool is_mx = operand <= kBlocksB && dtype == GEMMSMITH_E8M0;
  const Element element =
      operand == kD || is_mx ? native_element(dtype, name, table) : element_of(dtype, name);
  if (operand <= kScaleB || operand == kScaleD) {
    if (element != Element::f32 && !is_mx) {
      fail(GEMMSMITH_UNSUPPORTED, "scales must be f32, or E8M0 for the blocks of MX");
    }
    if (operand <= kBlocksB) note_scaling(is_mx ? Scaling::mx : Scaling::blocks);
  } else if (element > Element::f32 && !(operand == kD && is_fp8(element)) &&
             !(element == Element::i32 && elements[kA] == Element::i8 &&
               (operand < kInput || operand == kD))) {
    fail(GEMMSMITH_UNSUPPORTED, name, " cannot be ", name_of(element), " with ",
         name_of(elements[kA]),
         " inputs: use f16, bf16 or f32; for d, c and bias with i8 inputs, i32; or for d, fp8 or "
         "bf8");
  }
  const auto type = static_cast<Type>(element);
  require((epilogue.present >> operand & 1) == 0 || epilogue.types[operand] == type,
          "all problems of a list must have the types of the first");
  epilogue.types[operand] = type;
  epilogue.present |= 1U << operand;
}

Problem Call::convert(const gemmsmith_problem& given, const gemmsmith_problem& first,
                      const Table& table) {
  const auto [m, n, k] = std::tuple(given.m, given.n, given.k);
  require(std::min({m, n, k}) >= 0 && std::max({m, n, k}) <= kMaxExtent, "the sizes ", m, "x", n,
          "x", k, " are outside 0 to ", kMaxExtent);
  const bool ragged_m = grouping == Grouping::ragged_m;
  if (m == 0 || n == 0 || (groups == 0 && !ragged_m)) return {};
  require(given.a.dtype == first.a.dtype && given.b.dtype == first.b.dtype,
          "all problems of a list must have the types of the first");
  require(n % gated_parts() == 0, "n is ", n, ", but a gated epilogue needs an even one");

  Problem problem{static_cast<int>(m), static_cast<int>(n), 0, {}};
  Matrix* const operands = problem.operands;
  const auto take = [&](Operand operand, const gemmsmith_array& array) {
    // A per-group operand is empty when there are no groups.
    if (array.data == nullptr || (groups == 0 && array.batch_stride != 0)) return;
    note_type(operand, array.dtype, table);
    operands[operand] = to_matrix(array, kNames[operand]);
  };
  const int outputs = ragged_m ? 1 : batch();
  note_type(kD, given.d.dtype, table);
  operands[kD] = to_matrix(given.d, m, n / gated_parts(), outputs, "d");
  require(outputs == 1 || operands[kD].batch_stride != 0, "d has a batch stride of 0");
  if (epilogue.beta != 0) {
    note_type(kC, given.c.dtype, table);
    operands[kC] = to_matrix(given.c, m, n, outputs, "c");
  }
  require_stride(as_row(given.bias), n, "bias");
  take(kBias, as_row(given.bias));
  take(kScaleD, {given.scale_d.data, given.scale_d.dtype, 0, 0, given.scale_d.batch_stride});
  for (int i = 0; custom != nullptr && i < custom->inputs; ++i) {
    require(given.inputs[i].data != nullptr, kNames[kInput + i], " of ", custom->name, " is null");
    if (!custom->is_scalar[i]) require_stride(given.inputs[i], m * n, kNames[kInput + i]);
    take(static_cast<Operand>(kInput + i), given.inputs[i]);
  }
  if (k == 0 || epilogue.alpha == 0 || groups == 0) return problem;

  problem.k = static_cast<int>(k);
  operands[kA] = to_matrix(given.a, m, k, grouping == Grouping::batch ? groups : 1, "a");
  operands[kB] =
      transposed(to_matrix(given.b, k, n, grouping == Grouping::ragged_k ? 1 : batch(), "b"));
  take(kScaleA, transposed(as_row(given.scale_a)));
  take(kScaleB, as_row(given.scale_b));
  for (const Operand operand : {kBlocksA, kBlocksB}) {
    const gemmsmith_array& blocks = operand == kBlocksA ? given.blocks_a : given.blocks_b;
    if (blocks.data == nullptr) continue;
    take(operand, operand == kBlocksA ? blocks : transposed(blocks));
    const auto [rows, columns] = extents(problem, operand);
    require_stride(blocks, rows * columns, kNames[operand]);
  }
  return problem;
}

int Call::extent(Axis axis) const {
  return axis == Axis::rows ? single_.m : axis == Axis::columns ? single_.n : groups;
}

Call Call::part(Axis axis, int begin, int end) const {
  Call part = *this;
  Problem& problem = part.single_;
  (axis == Axis::rows ? problem.m : axis == Axis::columns ? problem.n : part.groups) = end - begin;
  for (const Operand operand : kGivenOperands) {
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
  return operand <= kB ? size_of(elements[operand]) : size_of(epilogue.types[operand]);
}

std::pair<i64, i64> Call::extents(const Problem& problem, Operand operand) const {
  i64 rows = operand == kB || operand == kBlocksB ? problem.n : problem.m;
  i64 columns = operand <= kBlocksB ? problem.k
                : operand < kInput  ? problem.n
                                    : problem.n / gated_parts();
  if (operand == kBlocksA || operand == kBlocksB) {
    rows = divide_up(rows, 1 << block_shifts[operand - kBlocksA]);
    const int mx_block = elements[kA] == Element::fp4 ? kMxBlock / 2 : kMxBlock;
    columns = divide_up(columns, scaling == Scaling::mx ? mx_block : kScaleBlock);
  }
  return {rows, columns};
}

Footprint Call::footprint(const Problem& problem, Operand operand) const {
  const auto [rows, columns] = extents(problem, operand);
  const Matrix& matrix = problem.operands[operand];
  return {matrix, rows, columns, matrix.batch_stride == 0 ? 1 : batch(), element_bytes(operand)};
}

// A lane reads its elements of C and of the inputs before it writes the same ones of D.
bool Call::is_in_place(const Problem& problem, Operand operand) const {
  return (operand >= kInput ? operand < kScaleD : operand == kC && gated_parts() == 1) &&
         std::memcmp(&problem.operands[operand], &problem.operands[kD], sizeof(Matrix)) == 0 &&
         element_bytes(operand) == element_bytes(kD);
}

void Call::check_overlaps(const Problem& problem) const {
  const Footprint d = footprint(problem, kD);
  require(!d.overlaps_itself(), "the batches of d overlap each other");
  for (const Operand operand : kGivenOperands) {
    if (operand == kD || !problem.operands[operand].data || is_in_place(problem, operand)) continue;
    require(!d.overlaps(footprint(problem, operand)), "the output overlaps ", kNames[operand]);
  }
  if (grouping < Grouping::ragged_m) return;
  const Matrix ends{const_cast<char*>(reinterpret_cast<const char*>(offsets)), 0, sizeof(int), 0};
  require(!d.overlaps({ends, 1, groups, 1, sizeof(int)}), "the output overlaps offsets");
}

void Call::survey(const Problem& problem) {
  if (problem.m == 0) return;
  writes = true;
  if (gated_parts() > 1) {
    half_alignment = std::gcd(half_alignment, problem.n / 2);
    epilogue.aligned &= half_alignment >= 4;
  }
  for (const Operand operand : kGivenOperands) {
    const Matrix& matrix = problem.operands[operand];
    if (matrix.data == nullptr || operand < kScaleA) continue;
    const bool one_factor = operand <= kScaleB && matrix.row_stride == 0 &&
                            matrix.column_stride == 0 && output() != Type::i32;
    epilogue.plain &= operand == kD || one_factor;
    epilogue.aligned &=
        matrix.column_stride == 0 ||
        (matrix.column_stride == element_bytes(operand) && is_aligned(matrix, matrix.row_stride));
  }
  epilogue.plain &= output() != Type::i32 || epilogue.alpha == 1;
  if (problem.k == 0) return;
  multiplies = true;
  for (const Operand operand : {kA, kB}) {
    const Matrix& matrix = problem.operands[operand];
    const i64 size = element_bytes(operand);
    const Matrix& scales = problem.operands[kBlocksA + operand];
    adjacent_scales &= scales.data == nullptr || scales.column_stride == 1 || problem.k <= kMxBlock;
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
    traits.batch_stride = std::max(traits.batch_stride, matrix.batch_stride);
  }
}

}  // namespace gemmsmith
