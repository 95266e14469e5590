// The tables of element types, weight formats and operands, for host and device code alike.
#pragma once

#ifdef __CUDACC__
#define GS_CONSTEXPR __host__ __device__ constexpr
#else
#define GS_CONSTEXPR constexpr
#endif

namespace gemmsmith {

enum class Type : int {
#define TYPE(name, ...) name,
#include "../../configs/types.def"
  count
};

enum Use : unsigned {
  kFactor = 1,
  kTerm = 2,
  kOutput = 4,
  kScale = 8,
  kBlockScale = 16,
  kInteger = 32,
  kFp8 = 64,
  kMx = 128,
  kCorrection = 256,
  kDouble = 512,
  kCompute = 1024
};

GS_CONSTEXPR int size_of(Type type) {
#define TYPE(name, bytes, ...) type == Type::name ? bytes:
  return
#include "../../configs/types.def"
      -1;
}

enum class Weights : unsigned char {
  none,
#define FORMAT(name, ...) name,
#include "../../configs/weights.def"
  count
};

GS_CONSTEXPR int bits_of(Weights format) {
#define FORMAT(name, bits, ...) format == Weights::name ? bits:
  return
#include "../../configs/weights.def"
      16;
}

enum Operand : unsigned char {
#define OPERAND(name, ...) name,
#include "../../configs/operands.def"
  kPartial,  // split-K's partial sums, in the workspace
  kOperands
};

enum class Shape : unsigned char { mk, nk, m_blocks, n_blocks, m, n, one, mn, out };

GS_CONSTEXPR Shape shape_of(int operand) {
#define OPERAND(name, field, use, shape, ...) operand == name ? Shape::shape:
  return
#include "../../configs/operands.def"
      Shape::mn;
}

// Whether the main loop reads it. All other operands are the epilogue's, and are viewed as [M, N].
GS_CONSTEXPR bool runs_along_k(int operand) { return shape_of(operand) <= Shape::n_blocks; }

}  // namespace gemmsmith
