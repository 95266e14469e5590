// What becomes of a tile's sums. The memory operation is a template argument: choosing it at run
// time keeps every variant's values live at once, and sends a large tile to scratch.
#pragma once

#include "gemmsmith/convert.hpp"
#include "gemmsmith/scheduler.hpp"

namespace gemmsmith {

// x * Phi(x), by Abramowitz and Stegun's 7.1.26: erfc to within 1.5e-7.
GS_DEVICE float gelu(float x) {
  const float z = (x < 0 ? -x : x) * 0.70710678F;
  const float t = reciprocal(1 + 0.3275911F * z);
  const float series =
      0.254829592F +
      t * (-0.284496736F + t * (1.421413741F + t * (-1.453152027F + t * 1.061405429F)));
  const float tail = 0.5F * t * series * exp2(-1.44269504F * z * z);
  return x * (x < 0 ? tail : 1 - tail);
}

GS_DEVICE float silu(float x) { return x * reciprocal(1 + exp2(-1.44269504F * x)); }

// Integer sums are finished in double, which holds them exactly.
template <class Sum>
struct RealFor {
  using type = Sum;
};
template <>
struct RealFor<int> {
  using type = double;
};

// `Out` is the type that plain calls store; any other goes through `finish`.
template <class Sum, Type Out, MemoryOp Op, class Scheduler>
class Output {
  using Real = typename RealFor<Sum>::type;

 public:
  static constexpr Type kType = Out;
  static constexpr bool kFinishes = Op == MemoryOp::store;
  static constexpr int kRunsAtOnce = 16 / sizeof(Real);  // in `finish`, as registers allow

  const Work& work;

  GS_DEVICE Output(const Arguments& arguments, const Scheduler& scheduler, const Work& tile)
      : work(tile),
        epilogue_(arguments.epilogue),
        scheduler_(scheduler),
        target_(
            from_origin(scheduler.matrix(kFinishes ? kD : kPartial, tile), tile.row, tile.column)) {
    if constexpr (Op == MemoryOp::partial) target_.data += tile.split * arguments.split_stride;
    if constexpr (kFinishes && Out != Type::i32) {
      if (plain()) factor_ = static_cast<float>(epilogue_.alpha) * scale(kScaleA) * scale(kScaleB);
    }
  }

  GS_DEVICE bool plain() const { return !kFinishes || epilogue_.plain; }

  // Whether this tile's rows divide into aligned runs of N. Partial sums have padded rows.
  template <int N>
  GS_DEVICE bool has_runs() const {
    return !kFinishes || (epilogue_.aligned && work.columns % N == 0);
  }

  GS_DEVICE bool has_contiguous_rows() const { return target_.column_stride == size_of(Out); }

  // The bits that a plain call stores.
  template <int N>
  GS_DEVICE auto encoded(const Vec<Sum, N>& sums) const {
    if constexpr (kFinishes && Out != Type::i32) {
      float scaled[N];
      GS_UNROLL
      for (int i = 0; i < N; ++i) scaled[i] = static_cast<float>(sums[i]) * factor_;
      return encode<Out, N>(scaled);
    } else {
      return encode<Out, N>(sums);
    }
  }

  GS_DEVICE const Matrix& target() const { return target_; }

  template <int N>
  GS_DEVICE void store_plain(char* target, const Vec<Sum, N>& sums) const {
    if constexpr (Op == MemoryOp::atomic) {
      GS_UNROLL
      for (int i = 0; i < N; ++i) global_add<Sum>(target + i * sizeof(Sum), sums[i]);
    } else {
      global_store(target, encoded<N>(sums));
    }
  }

  // D = activation(alpha * scale_a * scale_b * sum + beta * C + bias), rounded once. It takes
  // several runs at a time, so that their loads are in flight together.
  template <int N, int Count>
  GS_DEVICE void finish(Runs runs, const Vec<Sum, N> (&sums)[Count]) const {
    Real values[Count][N];
    assign(values, [&](int i, int j) { return static_cast<Real>(epilogue_.alpha) * sums[i][j]; });
    GS_ROLLED
    for (int term = 0; term < 4; ++term) {
      apply(term == 0 ? kScaleA : term == 1 ? kScaleB : term == 2 ? kC : kBias, runs, values);
    }
    if (epilogue_.activation == Activation::relu) {
      assign(values, [&](int i, int j) { return values[i][j] < 0 ? 0 : values[i][j]; });
    } else if (epilogue_.activation == Activation::gelu) {
      assign(values, [&](int i, int j) { return gelu(static_cast<float>(values[i][j])); });
    } else if (epilogue_.activation == Activation::silu) {
      assign(values, [&](int i, int j) { return silu(static_cast<float>(values[i][j])); });
    }
    store_as(epilogue_.d_type, target_, runs, values);
  }

 private:
  GS_DEVICE float scale(Operand operand) const {
    const char* data = scheduler_.matrix(operand, work).data;
    return data == nullptr ? 1 : constant_load(reinterpret_cast<const float*>(data));
  }

  template <int Count, int N>
  GS_DEVICE void apply(Operand operand, Runs runs, Real (&values)[Count][N]) const {
    const Matrix whole = scheduler_.matrix(operand, work);
    if (whole.data == nullptr) return;
    const Matrix matrix = from_origin(whole, work.row, work.column);
    const bool adds = operand == kC || operand == kBias;
    const Type type = operand == kC ? epilogue_.c_type : adds ? epilogue_.bias_type : Type::f32;
    Real inputs[Count][N];
    if (N > 1 && matrix.column_stride == 0) {
      Real shared[Count][1];
      load_as(type, matrix, runs, shared);
      assign(inputs, [&](int i, int /*j*/) { return shared[i][0]; });
    } else {
      load_as(type, matrix, runs, inputs);
    }
    const Real weight = operand == kC ? static_cast<Real>(epilogue_.beta) : 1;
    if (adds) {
      assign(values, [&](int i, int j) { return values[i][j] + weight * inputs[i][j]; });
    } else {
      assign(values, [&](int i, int j) { return values[i][j] * inputs[i][j]; });
    }
  }

  const Epilogue& epilogue_;
  const Scheduler& scheduler_;
  Matrix target_;
  float factor_ = 1;
};

}  // namespace gemmsmith
