// What becomes of a tile's sums. The memory operation is a template argument: choosing it at run
// time keeps every variant's values live at once, and sends a large tile to scratch.
#pragma once

#include "gemmsmith/functions.hpp"
#include "gemmsmith/patch.hpp"
#include "gemmsmith/scheduler.hpp"

namespace gemmsmith {

// Integer sums are finished in double, which holds them exactly.
template <class Sum>
struct RealFor {
  using type = Sum;
};
template <>
struct RealFor<int> {
  using type = double;
};

// The formula of most kernels: the activation that the call names. A generated one has a function
// `of`, whose arguments are one value from each half of the columns, and then its inputs.
struct Activations {
  static constexpr int kHalves = 1, kInputs = 0;
};

// `Out` is the type that plain calls store; any other goes through `evaluate`.
template <class Sum, Type Out, MemoryOp Op, class Scheduler, class Formula = Activations>
class Output {
  static constexpr int kArguments = Formula::kHalves + Formula::kInputs;
  static constexpr bool kIsCustom = requires { &Formula::of; };

 public:
  static constexpr Type kType = Out;
  static constexpr int kHalves = Formula::kHalves;
  static constexpr bool kFinishes = Op == MemoryOp::store;
  // In `finish`, as registers allow.
  static constexpr int kRunsAtOnce =
      most(16 / sizeof(typename RealFor<Sum>::type) >> (kArguments > 1) >> (kArguments > 3), 1);

  const Work& work;

  // `tile` is in the output's columns.
  GS_DEVICE Output(const Arguments& arguments, const Scheduler& scheduler, const Work& tile)
      : work(tile),
        epilogue_(arguments.epilogue),
        scheduler_(scheduler),
        target_(at_tile(scheduler.matrix(kFinishes ? kD : kPartial, tile))) {
    if constexpr (Op == MemoryOp::partial) target_.data += tile.split * arguments.split_stride;
    if constexpr (kFinishes && Out != Type::i32) {
      if (plain()) factor_ = static_cast<float>(epilogue_.alpha) * scale(kScaleA) * scale(kScaleB);
    }
  }

  GS_DEVICE bool plain() const { return !kFinishes || (!kIsCustom && epilogue_.plain); }
  GS_DEVICE Type type() const { return epilogue_.types[kD]; }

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

  // Evaluates and stores a patch. `sum` gives its sums by half, row and column.
  template <int Rows, int N, class Sums>
  GS_DEVICE void finish(const Patch<Rows, N>& patch, const Sums& sum) const {
    typename RealFor<Sum>::type values[kHalves][Rows][N];
    weigh(values, sum);
    evaluate(patch, values);
    patch.write(type(), target_, values[0]);
  }

  template <class Real, int Rows, int Columns, class Sums>
  GS_DEVICE void weigh(Real (&values)[kHalves][Rows][Columns], const Sums& sum) const {
    GS_UNROLL
    for (int half = 0; half < kHalves; ++half) {
      assign(values[half], [&](int i, int j) {
        return static_cast<Real>(epilogue_.alpha) * static_cast<Real>(sum(half, i, j));
      });
    }
  }

  // From x = alpha * sum, leaves scale_d * formula(scale_a * scale_b * x + beta * C + bias) in the
  // first half. A whole patch goes through each step, so that its loads are in flight together.
  template <class Patch, class Real, int Rows, int Columns>
  GS_DEVICE void evaluate(const Patch& patch, Real (&values)[kHalves][Rows][Columns]) const {
    GS_ROLLED
    for (int term = kScaleA; term <= kBias; ++term) {
      if (has(term)) apply(static_cast<Operand>(term), patch, values);
    }
    if constexpr (kIsCustom) {
      apply_formula(patch, values);
    } else if (epilogue_.activation == Activation::relu) {
      change(values[0], [](Real x) { return functions::relu(x); });
    } else if (epilogue_.activation == Activation::gelu) {
      change(values[0], [](Real x) { return functions::gelu(static_cast<float>(x)); });
    } else if (epilogue_.activation == Activation::silu) {
      change(values[0], [](Real x) { return functions::silu(static_cast<float>(x)); });
    }
    if (has(kScaleD)) change(values[0], [factor = scale(kScaleD)](Real x) { return x * factor; });
  }

  // Calls `visit` with each matrix that `evaluate` reads, from the tile's corner.
  template <class Visit>
  GS_DEVICE void for_each_input(const Visit& visit) const {
    GS_ROLLED
    for (int index = kScaleA; index < kInput + Formula::kInputs; ++index) {
      if (!has(index)) continue;
      const Matrix whole = scheduler_.matrix(static_cast<Operand>(index), work);
      GS_UNROLL
      for (int half = 0; half < kHalves; ++half) {
        if (whole.data == nullptr || (half > 0 && index >= kInput)) break;
        visit(at_tile(whole, half));
      }
    }
  }

 private:
  GS_DEVICE bool has(int operand) const { return (epilogue_.present >> operand & 1) != 0; }

  GS_DEVICE Matrix at_tile(const Matrix& matrix, int half = 0) const {
    return from_origin(matrix, work.row, work.column + (half ? scheduler_.columns(work) / 2 : 0));
  }

  GS_DEVICE float scale(Operand operand) const {
    const char* data = scheduler_.matrix(operand, work).data;
    return data == nullptr ? 1 : constant_load(reinterpret_cast<const float*>(data));
  }

  template <class Real, int Rows, int Columns, class Function>
  GS_DEVICE static void change(Real (&values)[Rows][Columns], const Function& function) {
    assign(values, [&](int i, int j) { return function(values[i][j]); });
  }

  template <class Patch, class Real, int Rows, int Columns>
  GS_DEVICE void apply(Operand operand, const Patch& patch,
                       Real (&values)[kHalves][Rows][Columns]) const {
    const Matrix whole = scheduler_.matrix(operand, work);
    if (whole.data == nullptr) return;
    const Real weight = operand == kC ? static_cast<Real>(epilogue_.beta) : 1;
    GS_UNROLL
    for (int half = 0; half < kHalves; ++half) {
      auto& x = values[half];
      patch.template read<Real>(epilogue_.types[operand], at_tile(whole, half), [&](const auto& y) {
        if (operand >= kC) {
          assign(x, [&](int i, int j) { return x[i][j] + weight * y(i, j); });
        } else {
          assign(x, [&](int i, int j) { return x[i][j] * y(i, j); });
        }
      });
    }
  }

  template <class Patch, class Real, int Rows, int Columns>
  GS_DEVICE void apply_formula(const Patch& patch, Real (&values)[kHalves][Rows][Columns]) const {
    float inputs[most(Formula::kInputs, 1)][Rows][Columns] = {};
    GS_UNROLL
    for (int n = 0; n < Formula::kInputs; ++n) {
      const Matrix whole = scheduler_.matrix(static_cast<Operand>(kInput + n), work);
      if (whole.data == nullptr) continue;  // rows of no group
      patch.template read<float>(epilogue_.types[kInput + n], at_tile(whole),
                                 [&](const auto& y) { assign(inputs[n], y); });
    }
    assign(values[0], [&](int i, int j) {
      float arguments[kArguments];
      GS_UNROLL
      for (int n = 0; n < kArguments; ++n) {
        arguments[n] =
            n < kHalves ? static_cast<float>(values[n][i][j]) : inputs[n - kHalves][i][j];
      }
      return Formula::of(arguments);
    });
  }

  const Epilogue& epilogue_;
  const Scheduler& scheduler_;
  Matrix target_;
  float factor_ = 1;
};

}  // namespace gemmsmith
