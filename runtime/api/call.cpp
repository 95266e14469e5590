#include "api/call.hpp"

#include <algorithm>
#include <bit>
#include <charconv>
#include <climits>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <tuple>

#include "api/sized.hpp"
#include "api/weights.hpp"
#include "error.hpp"

namespace gemmsmith {
namespace {

constexpr i64 kMaxExtent = (i64{1} << 31) - (1 << 16);  // leaves room to round up to a tile
static_assert(kMaxInputs == GEMMSMITH_MAX_INPUTS);

bool is_aligned(const Matrix& matrix, i64 stride) {
  return (reinterpret_cast<std::intptr_t>(matrix.data) | stride | matrix.batch_stride) % 16 == 0;
}

bool is_custom_input(Operand operand) { return operand >= kInput && operand < kInput + kMaxInputs; }

// Whether its rows are those of B, which the caller gives as [K, N].
bool has_rows_of_b(Operand operand) {
  return shape_of(operand) == Shape::nk || shape_of(operand) == Shape::n_blocks;
}

}  // namespace

Call::Call(const gemmsmith_call& call, const Library& library, int device_units, int index_divisor)
    : Signature(), offsets(call.offsets), alpha(call.alpha), beta(call.beta) {
  grouping = static_cast<Grouping>(call.grouping);
  groups = static_cast<int>(call.count);
  split_k = call.split_k;
  atomic = call.atomic != 0;
  batch_invariant = call.batch_invariant != 0;
  require(!atomic || !batch_invariant,
          "atomic additions have no fixed order, so cannot be batch-invariant");
  require(grouping >= Grouping::batch && grouping <= Grouping::masked, "unknown grouping");
  require(call.count >= 0 && call.count <= kMaxExtent, "count is ", call.count, ", outside 0 to ",
          kMaxExtent);
  require(split_k >= 0 && split_k <= kMaxShares, "split_k is ", split_k, ", outside 0 to ",
          kMaxShares);
  require(call.max_compute_units >= 0, "max_compute_units is negative");
  compute_units = std::min(call.max_compute_units ? call.max_compute_units : INT_MAX, device_units);
  if (grouping == Grouping::list && groups == 0) return;
  require(call.problems != nullptr, "problems is null");
  if (is_ragged() && groups > 0) check_pointer(offsets, sizeof(int), 0, 0, "offsets");
  if (call.rows != nullptr) read_rows(call, index_divisor);

  const Table& table = library.table();
  gemmsmith_problem given = read_problem(call, 0);
  const Type a = inputs[kA].type = type_of(given.a.dtype, "a");
  if (given.b.layout == GEMMSMITH_PREPARED) {
    note_weights(given.b, table);
    given.b.dtype = given.a.dtype;
  }
  const Type b = inputs[kB].type = type_of(given.b.dtype, "b");
  require_hardware(given.a.dtype, "a", table);
  require_hardware(given.b.dtype, "b", table);
  if ((row_of(a).uses & kFactor) == 0 || (a != b && !(is_fp8(a) && is_fp8(b)))) {
    fail(GEMMSMITH_UNSUPPORTED, "a is ", row_of(a).name, " and b is ", row_of(b).name,
         ": both must be ", types_for(kFactor, kFp8), ", or each ", types_for(kFp8, 0));
  }
  if (a == Type::f64 && (call.epilogue != nullptr || call.activation > GEMMSMITH_RELU)) {
    fail(GEMMSMITH_UNSUPPORTED, "f64 takes no activation but ReLU, and no custom epilogue, since ",
         "those compute in f32");
  }
  epilogue.types[kA] = a;
  epilogue.types[kB] = b;
  epilogue.present = 1U << kA | 1U << kB;
  read_epilogue(call, library);
  if ((row_of(a).uses & kMx) != 0) note_scaling(Scaling::mx);

  if (grouping == Grouping::list) list_.resize(groups);
  const std::span<Problem> all = grouping == Grouping::list ? list_ : std::span(&single_, 1);
  // Transposing would make N ragged or M gated or quantised, or let the layout of D change a row's
  // bits. Such a D is written by columns instead.
  bool column_major =
      !has_ragged_rows() && gated_parts() == 1 && !batch_invariant && weights == Weights::none;
  for (size_t i = 0; i < all.size(); ++i) {
    if (i > 0) given = read_problem(call, i);
    all[i] = convert(given, table);
    check_overlaps(all[i]);
    column_major &= all[i].m == 0 || given.d.layout == GEMMSMITH_COLUMN_MAJOR;
  }
  if (scaling != Scaling::none && std::ranges::contains(epilogue.types, Type::i32)) {
    fail(GEMMSMITH_UNSUPPORTED, "a list with block scales cannot have i32 operands");
  }
  if (column_major) transpose(all);
  if (grouping == Grouping::batch && groups > 1) fold_batch();
  for (const Problem& problem : all) survey(problem);
  if (grouping == Grouping::list) check_overlaps_between_problems(*this);
  if (call.kernel != nullptr && *call.kernel != 0) read_kernel(call.kernel, library);
  read_precision(call.precision);
}

void Call::read_rows(const gemmsmith_call& call, int divisor) {
  require(grouping == Grouping::ragged_m, "rows are only for groups along M");
  check_pointer(call.rows, sizeof(int), 0, 0, "rows");
  require(call.source_rows > 0 && call.source_rows <= kMaxExtent / divisor, "source_rows is ",
          call.source_rows, ", outside 1 to ", kMaxExtent);
  is_indexed = true;
  source_rows_ = call.source_rows;
  gather = {call.rows, Reciprocal(divisor), static_cast<int>(source_rows_ * divisor - 1)};
}

void Call::read_precision(gemmsmith_precision precision) {
  require(precision >= GEMMSMITH_EXACT && precision <= GEMMSMITH_TF32, "unknown precision");
  // Whether a compute type is used depends on M, and with emulation on every value.
  if (inputs[kA].type != Type::f32 || batch_invariant) return;
  // With fewer additions than this, native ones lose less than emulation does.
  constexpr i64 kMinEmulatedDepth = 512;
  if (precision == GEMMSMITH_EMULATED && k >= kMinEmulatedDepth) compute_type = Type::bf16x3;
  if (precision == GEMMSMITH_TF32) compute_type = Type::tf32;
  if (kernel == nullptr) return;
  const Type own = kernel->types[kA];
  compute_type = (row_of(own).uses & kCompute) != 0 ? own : Type::f32;
}

void Call::read_kernel(std::string_view name, const Library& library) {
  constexpr std::string_view kStream = ":stream";
  stream_k = name.ends_with(kStream);
  if (stream_k) name.remove_suffix(kStream.size());
  require(!stream_k || (split_k <= 1 && !batch_invariant),
          "stream-K goes with neither split_k nor batch_invariant");
  const size_t colon = name.find(':');
  if (colon != name.npos) {
    const bool is_whole =
        std::from_chars(name.begin() + colon + 1, name.end(), width).ptr == name.end();
    require(is_whole && width > 0, "the kernel ", name, " has no width after its colon");
  }
  kernel = library.find(name.substr(0, colon));
  require(kernel != nullptr || !multiplies, "the kernel ", name, " is not in this library");
}

void Call::read_epilogue(const gemmsmith_call& call, const Library& library) {
  require(call.activation >= GEMMSMITH_IDENTITY && call.activation <= GEMMSMITH_GELU_TANH,
          "unknown activation");
  require(call.epilogue == nullptr || call.activation == GEMMSMITH_IDENTITY,
          "a custom epilogue takes no activation; put it in the expression");
  if (const char* name = call.activation == GEMMSMITH_SWIGLU ? "swiglu" : call.epilogue) {
    custom = &library.epilogue(name);
  }
  epilogue.activation = custom ? Activation::none : static_cast<Activation>(call.activation);
  epilogue.plain = !custom && call.activation == GEMMSMITH_IDENTITY;
  epilogue.aligned = true;
  for (const Operand operand : {kA, kB}) {
    const int block = operand == kA ? call.block_m : call.block_n;
    require(block <= 1 ? block >= 0 : block == kScaleBlock, "block_m and block_n must be 1 or 128");
    if (operand == kB && weights != Weights::none) continue;
    inputs[operand].block_shift = block == kScaleBlock ? std::countr_zero(u32{kScaleBlock}) : 0;
  }
}

void Call::note_scaling(Scaling given) {
  const Type a = inputs[kA].type;
  if (size_of(a) != 1) fail(GEMMSMITH_UNSUPPORTED, "block scales need 8-bit inputs");
  if (given == Scaling::mx && (row_of(a).uses & (kFp8 | kMx)) == 0) {
    fail(GEMMSMITH_UNSUPPORTED, "E8M0 scales need fp8, bf8 or fp4 inputs");
  }
  if (scaling != Scaling::none && scaling != given) {
    fail(GEMMSMITH_UNSUPPORTED, "f32 block scales go with neither E8M0 scales nor fp4 inputs");
  }
  scaling = given;
  if (scaling != Scaling::mx) return;
  inputs[kA].block_shift = 0;
  if (weights == Weights::none) inputs[kB].block_shift = 0;
}

void Call::note_weights(const gemmsmith_matrix& b, const Table& table) {
  const WeightLayout layout = layout_of(b);
  weights = layout.format;
  inputs[kB].block_shift = layout.shift;
  const bool has_mx = weights == Weights::mxfp4 && table.has_mx;
  if (has_mx && inputs[kA].type == Type::fp8) {
    scaling = Scaling::mx;
  } else if (size_of(inputs[kA].type) != 2) {
    fail(GEMMSMITH_UNSUPPORTED, "a is ", row_of(inputs[kA].type).name, ", but ", name_of(weights),
         " weights need f16 or bf16", has_mx ? " or fp8" : "", " on ", table.architecture);
  }
  require(grouping != Grouping::ragged_k, "offsets cannot divide the K of quantised weights");
}

// Quantised weights bring their own scales.
void Call::take_weights(const gemmsmith_problem& given, Problem& problem) {
  require(given.b.layout == GEMMSMITH_PREPARED && layout_of(given.b).format == weights &&
              layout_of(given.b).shift == inputs[kB].block_shift,
          "all weights of a list must have the format and the groups of the first");
  const WeightLayout layout = layout_of(given.b);
  require(layout.n == given.n && layout.k == given.k, "the weights are ", layout.n, "x", layout.k,
          ", but n is ", given.n, " and k is ", given.k);
  require(given.scale_b.data == nullptr && given.blocks_b.data == nullptr,
          "quantised weights have their own scales, and take no scale_b");
  if (problem.k == 0) return;
  check_pointer(given.b.data, 16, 0, given.b.batch_stride, "b");
  require(given.b.batch_stride % 16 == 0, "the batch stride of b is not that of prepared weights");
  char* const data = static_cast<char*>(given.b.data);
  const i64 step = batch() > 1 ? given.b.batch_stride : 0;
  problem.operands[kB] = {data, layout.row_bytes(), size_of(inputs[kB].type), step};
  problem.operands[kBlocksB] = {data + layout.words(), 4, i64{4} * layout.rows(), step};
  epilogue.present |= 1U << kBlocksB;
  if (layout.shift != kWholeRow) return;
  problem.operands[kScaleB] = {data + layout.row_scales(), 0, 4, step};
  epilogue.types[kScaleB] = Type::f32;
  epilogue.present |= 1U << kScaleB;
}

void Call::note_type(Operand operand, gemmsmith_dtype dtype, const Table& table) {
  const auto [_, name, use, transposed] = kOperandRows[operand];
  const Type type = type_of(dtype, name);
  const unsigned uses = row_of(type).uses;
  require(!has(operand) || epilogue.types[operand] == type,
          "all problems of a list must have the types of the first");
  const bool is_double = accumulator() == Type::f64;
  const unsigned wanted = use | (is_double ? kDouble : 0U);
  const unsigned unwanted =
      (is_double ? 0U : kDouble) |
      (accumulator() == Type::i32 && !is_custom_input(operand) ? 0U : kInteger);
  if (is_double && (use == kScale || use == kBlockScale)) {
    fail(GEMMSMITH_UNSUPPORTED, "f64 takes no ", name, ", since scales are f32; use alpha");
  }
  if (use == kCorrection && accumulator() != Type::i32) {
    fail(GEMMSMITH_UNSUPPORTED, name, " needs i8 inputs, and no block scales");
  }
  if ((uses & (wanted | unwanted)) != wanted) {
    fail(GEMMSMITH_UNSUPPORTED, name, " cannot be ", row_of(type).name, " with ",
         scaling == Scaling::none ? row_of(inputs[kA].type).name : "block-scaled", " inputs: use ",
         types_for(wanted, unwanted));
  }
  if ((uses & (kFp8 | kMx)) != 0) require_hardware(dtype, name, table);
  if (use == kBlockScale) note_scaling((uses & kMx) != 0 ? Scaling::mx : Scaling::blocks);
  epilogue.types[operand] = type;
  epilogue.present |= 1U << operand;
}

// Checks one field of the caller's problem, unless the call does not read it.
template <class Field>
[[gnu::always_inline]] inline void Call::take(Operand operand, const Field& field, Problem& problem,
                                              const Table& table) {
  const auto [_, name, use, partner] = kOperandRows[operand];
  const bool is_input = is_custom_input(operand);
  if (partner != operand && problem.k == 0) return;  // it belongs to A or B
  if (operand == kB && weights != Weights::none) return;
  if (operand == kC && beta == 0) return;
  if (is_input && (custom == nullptr || operand - kInput >= custom->inputs)) return;
  const bool is_required = is_input || use == kFactor || operand == kC || operand == kD;
  if (field.data == nullptr && !is_required) return;
  Matrix& matrix = problem.operands[operand];
  if constexpr (std::is_same_v<Field, gemmsmith_matrix>) {
    note_type(operand, field.dtype, table);
    auto [rows, columns] = extents(problem, operand);
    if (has_rows_of_b(operand)) std::swap(rows, columns);
    // The groups share an operand that has the ragged axis.
    const bool is_ragged = grouping == Grouping::ragged_m
                               ? !has_rows_of_b(operand)
                               : grouping == Grouping::ragged_k && runs_along_k(operand);
    const int count = is_ragged ? 1 : batch();
    matrix = to_matrix(field, rows, columns, count, name);
    require(use != kOutput || count == 1 || matrix.batch_stride != 0, name,
            " has a batch stride of 0");
  } else {
    if (groups == 0 && field.batch_stride != 0) return;  // it has no elements
    note_type(operand, field.dtype, table);
    const gemmsmith_array array = to_array(field, shape_of(operand));
    matrix = to_matrix(array, name);
    const auto [rows, columns] = extents(problem, operand);
    if (use != kScale && operand != kZeroA && !(is_input && custom->is_scalar[operand - kInput])) {
      require_stride(array, shape_of(operand) == Shape::n ? columns : rows * columns, name);
    }
  }
  if (has_rows_of_b(operand)) matrix = transposed(matrix);
}

Problem Call::convert(const gemmsmith_problem& given, const Table& table) {
  const auto [m, n, k] = std::tuple(given.m, given.n, given.k);
  require(std::min({m, n, k}) >= 0 && std::max({m, n, k}) <= kMaxExtent, "the sizes ", m, "x", n,
          "x", k, " are outside 0 to ", kMaxExtent);
  if (m == 0 || n == 0 || (groups == 0 && grouping != Grouping::ragged_m)) return {};
  require(n % gated_parts() == 0, "n is ", n, ", but a gated epilogue needs an even one");
  const int depth = alpha == 0 || groups == 0 ? 0 : static_cast<int>(k);
  Problem problem{static_cast<int>(m), static_cast<int>(n), depth, {}};
  require(given.zero_a.data == nullptr || given.sums_b.data != nullptr, "zero_a needs sums_b");
  if (weights != Weights::none) take_weights(given, problem);
#define OPERAND(name, field, ...) take(name, given.field, problem, table);
#include "../../configs/operands.def"
  return problem;
}

// A batch that shares its B is one product, if the rows of every other operand carry on from one
// matrix to the next. B is then read once, and tiles are full.
void Call::fold_batch() {
  Problem folded = single_;
  if (folded.m == 0 || i64{folded.m} * groups > kMaxExtent) return;
  if (has(kBlocksA) && inputs[kA].block_shift != 0) return;
  for (const auto& [operand, name, use, partner] : kOperandRows) {
    Matrix& matrix = folded.operands[operand];
    const Shape shape = shape_of(operand);
    const bool has_rows = !has_rows_of_b(operand) && shape != Shape::n && shape != Shape::one;
    const i64 size = size_of(epilogue.types[operand]);
    const i64 row_bytes = extents(folded, operand).second * matrix.column_stride;
    if (has_rows && folded.m == 1 && matrix.column_stride <= size &&
        matrix.batch_stride >= row_bytes) {
      matrix.row_stride = matrix.batch_stride;
    }
    const i64 step = has_rows_of_b(operand) ? 0 : matrix.row_stride;
    if (matrix.batch_stride % folded.m != 0 || matrix.batch_stride / folded.m != step) return;
    matrix.batch_stride = 0;
  }
  folded.m *= std::exchange(groups, 1);
  single_ = folded;
}

// D' = B' A'. A and B are both viewed as [rows, K], so they are only swapped.
void Call::transpose(std::span<Problem> problems) {
  is_transposed = true;
  std::swap(inputs[kA], inputs[kB]);
  for (Problem& problem : problems) std::swap(problem.m, problem.n);
  for (const auto& [operand, name, use, partner] : kOperandRows) {
    for (Problem& problem : problems) {
      Matrix& matrix = problem.operands[operand];
      if (partner > operand) std::swap(matrix, problem.operands[partner]);
      if (!runs_along_k(operand)) matrix = transposed(matrix);
    }
    if (partner <= operand) continue;
    std::swap(epilogue.types[operand], epilogue.types[partner]);
    if (has(operand) != has(partner)) epilogue.present ^= 1U << operand | 1U << partner;
  }
}

std::pair<i64, i64> Call::extents(const Problem& problem, Operand operand) const {
  if (!runs_along_k(operand)) {
    return {problem.m, shape_of(operand) == Shape::out ? problem.n / gated_parts() : problem.n};
  }
  const Input& input = inputs[has_rows_of_b(operand)];
  const i64 rows = has_rows_of_b(operand)        ? problem.n
                   : is_indexed && operand == kA ? source_rows_
                                                 : problem.m;
  if (kOperandRows[operand].use == kFactor) return {rows, problem.k};
  const int block = scaling == Scaling::mx ? kMxBlock / row_of(input.type).values : kScaleBlock;
  return {divide_up(rows, 1 << input.block_shift), divide_up(problem.k, block)};
}

Footprint Call::footprint(const Problem& problem, Operand operand) const {
  const Matrix& matrix = problem.operands[operand];
  const int count = matrix.batch_stride == 0 ? 1 : batch();
  if (weights != Weights::none && has_rows_of_b(operand)) {  // B's covers its words
    const i64 bytes = operand == kB ? weight_layout(problem.n, problem.k).bytes() : 0;
    return {{matrix.data, 0, 1, matrix.batch_stride}, 1, bytes, count, 1};
  }
  const auto [rows, columns] = extents(problem, operand);
  return {matrix, rows, columns, count, size_of(epilogue.types[operand])};
}

// A lane reads its elements of C and of the inputs before it writes the same ones of D.
bool Call::is_in_place(const Problem& problem, Operand operand) const {
  return (is_custom_input(operand) || (operand == kC && gated_parts() == 1)) &&
         std::memcmp(&problem.operands[operand], &problem.operands[kD], sizeof(Matrix)) == 0 &&
         size_of(epilogue.types[operand]) == size_of(output());
}

void Call::check_overlaps(const Problem& problem) const {
  for (const Operand written : {kD, kPreactivation}) {
    if (!has(written)) continue;
    const char* const output = written == kD ? "the output" : "preactivation";
    const Footprint bytes = footprint(problem, written);
    require(!bytes.overlaps_itself(), "the batches of ", kOperandRows[written].name,
            " overlap each other");
    for (const auto& [operand, name, use, partner] : kOperandRows) {
      if (operand == written || !problem.operands[operand].data) continue;
      if (written == kD && is_in_place(problem, operand)) continue;
      require(!bytes.overlaps(footprint(problem, operand)), output, " overlaps ", name);
    }
    if (!is_ragged()) continue;
    const auto overlaps = [&](const int* values, i64 count) {
      const Matrix row{const_cast<char*>(reinterpret_cast<const char*>(values)), 0, sizeof(int), 0};
      return bytes.overlaps({row, 1, count, 1, sizeof(int)});
    };
    require(!overlaps(offsets, groups), output, " overlaps offsets");
    require(!is_indexed || !overlaps(gather.indices, problem.m), output, " overlaps rows");
  }
}

void Call::survey(const Problem& problem) {
  if (problem.m == 0) return;
  writes = true;
  m += problem.m;
  n += problem.n;
  k += problem.k;
  if (gated_parts() > 1) {
    gate_alignment = std::gcd(gate_alignment, problem.n / 2);
    epilogue.aligned &= gate_alignment >= 4;
  }
  for (const auto& [operand, name, use, partner] : kOperandRows) {
    const Matrix& matrix = problem.operands[operand];
    if (matrix.data == nullptr || runs_along_k(operand)) continue;
    const bool one_factor = use == kScale && partner != operand && matrix.row_stride == 0 &&
                            matrix.column_stride == 0 && output() != Type::i32;
    epilogue.plain &= operand == kD || one_factor;
    epilogue.aligned &=
        matrix.column_stride == 0 || (matrix.column_stride == size_of(epilogue.types[operand]) &&
                                      is_aligned(matrix, matrix.row_stride));
  }
  // A plain call scales in f32, and the others of int32 accumulators in double.
  epilogue.plain &=
      output() == Type::i32 ? alpha == 1 : !batch_invariant || accumulator() != Type::i32;
  if (problem.k == 0) return;
  multiplies = true;
  const Matrix& d = problem.operands[kD];
  const i64 row_bytes = i64{problem.n} * size_of(output());
  is_bare = groups > 1 && epilogue.plain && epilogue.present == (1U << kA | 1U << kB | 1U << kD) &&
            (problem.n == 1 || d.column_stride == size_of(output())) &&
            (problem.m == 1 || d.row_stride == row_bytes) && d.batch_stride % row_bytes == 0 &&
            d.batch_stride / row_bytes == problem.m;
  for (const Operand operand : {kA, kB}) {
    const Matrix& matrix = problem.operands[operand];
    const i64 size = size_of(epilogue.types[operand]);
    const Matrix& scales = problem.operands[kBlocksA + operand];
    adjacent_scales &= scales.data == nullptr || (operand == kB && weights != Weights::none) ||
                       scales.column_stride == 1 || problem.k <= kMxBlock;
    Input& input = inputs[operand];
    input.k_major = matrix.column_stride == size;
    // A ragged axis has groups that start anywhere, so it cannot be the contiguous one.
    input.aligned[true] &=
        input.k_major && is_aligned(matrix, matrix.row_stride) && grouping != Grouping::ragged_k;
    input.aligned[false] &= matrix.row_stride == size && is_aligned(matrix, matrix.column_stride) &&
                            (!has_ragged_rows() || operand == kB);
    input.whole_chunks[true] &= problem.k * size % 16 == 0;
    input.whole_chunks[false] &= (operand == kA ? problem.m : problem.n) * size % 16 == 0;
    input.widest_stride = std::max({input.widest_stride, matrix.row_stride, matrix.column_stride});
    input.batch_stride = std::max(input.batch_stride, matrix.batch_stride);
  }
  is_far = is_indexed && inputs[kA].widest_stride >= (i64{1} << 31) / (source_rows_ + 1);
  inputs[kB].whole_chunks[true] |= weights != Weights::none;  // they are padded
}

}  // namespace gemmsmith
