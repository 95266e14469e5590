// All that selection may know of a call. It holds no address and no scalar, so its bytes are the
// key under which a plan is remembered.
#pragma once

#include "api/operands.hpp"

namespace gemmsmith {

// A or B, in all the problems of a call. The arrays are indexed by "K is contiguous".
struct Input {
  i64 widest_stride = 0;
  i64 batch_stride = 0;
  Type type{};
  int block_shift = 0;  // see Arguments::block_shifts
  bool aligned[2] = {true, true};
  bool whole_chunks[2] = {true, true};  // the contiguous extent is a multiple of 16 bytes
  bool k_major = false;
};

struct Signature {
  // How many times an operand of one problem repeats at its batch stride.
  int batch() const { return grouping == Grouping::list ? 1 : groups; }
  // Whether only the device knows the groups' sizes, and whether those are their rows.
  bool is_ragged() const { return has_ragged_rows() || grouping == Grouping::ragged_k; }
  bool has_ragged_rows() const {
    return grouping == Grouping::ragged_m || grouping == Grouping::masked;
  }
  i64 rows(Operand input) const { return input == kA ? m : n; }
  bool has(Operand operand) const { return (epilogue.present >> operand & 1) != 0; }
  int gated_parts() const { return custom ? custom->gated_parts : 1; }
  Type accumulator() const {
    return scaling == Scaling::none ? row_of(inputs[kA].type).accumulator : Type::f32;
  }
  WeightLayout weight_layout(int rows, int depth) const {
    return {weights, rows, depth, inputs[kB].block_shift};
  }
  Type output() const { return epilogue.types[kD]; }

  i64 m = 0, n = 0, k = 0;  // summed over a list
  Input inputs[2];
  const CustomEpilogue* custom = nullptr;
  Epilogue epilogue{};  // `plain` still lacks the test of the kernel's output type
  Grouping grouping{};
  int groups = 0;
  int gate_alignment = kScaleBlock;  // the largest power of two up to 128 that divides each n / 2
  Scaling scaling = Scaling::none;
  Weights weights = Weights::none;  // if B is quantised, its type is that of A
  bool multiplies = false;
  bool is_indexed = false;      // the rows of A are given by index
  bool is_far = false;          // and lie further apart than the 32-bit offsets of loads reach
  bool is_bare = false;         // a batch whose D is a multiple of A B, with no gaps
  bool adjacent_scales = true;  // the MX scales of each row are contiguous

  // The caller's choices. Those that are left to the library are 0.
  bool atomic = false;
  bool stream_k = false;
  bool batch_invariant = false;
  const Kernel* kernel = nullptr;
  int width = 0;
  int split_k = 0;
  int compute_units = 0;
  Type compute_type = Type::f32;  // in which kernels may take f32 inputs
  bool has_workspace = true;
  bool is_fallback = false;  // the native launch of an emulated call, which must obey a Guard
};

}  // namespace gemmsmith
