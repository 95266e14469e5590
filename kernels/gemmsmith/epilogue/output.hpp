// Applies the epilogue to a tile's accumulators and writes them. The memory operation is a template
// argument: a run-time choice keeps every variant's values live at once, and makes a large tile
// spill.
#pragma once

#include "gemmsmith/epilogue/functions.hpp"
#include "gemmsmith/epilogue/patch.hpp"
#include "gemmsmith/scheduler.hpp"

namespace gemmsmith {

// The default formula applies the activation that the call names. A generated formula has a
// function `of`, which takes one value for each gated part and then the custom inputs.
struct Activations {
  static constexpr int kGatedParts = 1, kInputs = 0;
};

// `Out` is the type that plain calls store; other calls go through `conclude`.
template <class Accumulator, Type Out, MemoryOp Op, class Scheduler, class Formula = Activations>
class Output {
  static constexpr int kArguments = Formula::kGatedParts + Formula::kInputs;
  using Factor = typename Precision<Accumulator>::Factor;
  static constexpr bool kIsCustom = requires { &Formula::of; };

 public:
  static constexpr Type kType = Out;
  static constexpr int kGatedParts = Formula::kGatedParts;
  static constexpr bool kFinishes = Op == MemoryOp::store;
  // How many runs `finish` can take at once without running out of registers.
  static constexpr int kRunsAtOnce = max(
      16 / sizeof(typename Precision<Accumulator>::Real) >> (kArguments > 1) >> (kArguments > 3),
      1);

  const Work& work;

  // `tile` is in the output's columns.
  GS_DEVICE Output(const Arguments& arguments, const Scheduler& scheduler, const Work& tile)
      : work(tile),
        arguments_(arguments),
        scheduler_(scheduler),
        target_(at_tile(scheduler.matrix(kFinishes ? kD : kPartial, tile))) {
    if constexpr (Op == MemoryOp::partial) target_.data += tile.split * arguments.split_stride;
    if constexpr (kFinishes) {
      if (plain() && has_product()) factor_ = alpha() * scale(kScaleA) * scale(kScaleB);
    }
  }

  GS_DEVICE bool plain() const { return !kFinishes || (!kIsCustom && arguments_.epilogue.plain); }
  GS_DEVICE Type type(Operand operand = kD) const { return arguments_.epilogue.types[operand]; }
  GS_DEVICE Factor alpha() const { return static_cast<Factor>(arguments_.alpha); }

  // Whether the terms are at most a bias and, if `scaled`, alpha and the scales of A and B.
  GS_DEVICE bool has_only_vectors(bool scaled) const {
    const bool has_factors = has(kScaleA) || has(kScaleB) || alpha() != 1;
    return kGatedParts == 1 && !has(kC) && has_product() && (scaled || !has_factors);
  }

  // Whether the terms' result is stored as a plain call's would be.
  GS_DEVICE bool ends_with_terms() const {
    return !kIsCustom && arguments_.epilogue.activation == Activation::none && !has(kScaleD) &&
           !has(kPreactivation) && type() == Out;
  }

  // Whether this tile's rows divide into aligned runs of N. Partial sums have padded rows.
  template <int N>
  GS_DEVICE bool has_runs() const {
    return !kFinishes || (arguments_.epilogue.aligned && work.columns % N == 0);
  }

  GS_DEVICE bool has_contiguous_rows() const { return target_.column_stride == size_of(Out); }

  // The bits that a plain call stores.
  template <int N>
  GS_DEVICE auto encoded(const Vec<Accumulator, N>& acc) const {
    if constexpr (kFinishes && Out != Type::i32) {
      Factor scaled[N];
      GS_UNROLL
      for (int i = 0; i < N; ++i) scaled[i] = static_cast<Factor>(acc[i]) * factor_;
      return encode<Out, N>(scaled);
    } else {
      return encode<Out, N>(acc);
    }
  }

  GS_DEVICE const Matrix& target() const { return target_; }

  template <int N>
  GS_DEVICE void store_plain(char* target, const Vec<Accumulator, N>& acc) const {
    if constexpr (Op == MemoryOp::atomic) {
      GS_UNROLL
      for (int i = 0; i < N; ++i) global_add<Accumulator>(target + i * sizeof(Accumulator), acc[i]);
    } else {
      global_store(target, encoded<N>(acc));
    }
  }

  // Evaluates and stores a patch. `sum` gives its accumulators by gated part, row and column.
  template <int Rows, int N, class Accumulators>
  GS_DEVICE void finish(const Patch<Accumulator, Rows, N>& patch, const Accumulators& sum) const {
    typename Precision<Accumulator>::Real values[kGatedParts][Rows][N];
    GS_UNROLL
    for (int half = 0; half < kGatedParts; ++half) {
      assign(values[half], [&](int i, int j) { return sum(half, i, j); });
    }
    apply_terms(patch, values);
    // The preactivation's parts and then the result go through one copy of the stores.
    GS_ROLLED
    for (int part = has(kPreactivation) ? 0 : kGatedParts; part <= kGatedParts; ++part) {
      Matrix matrix = target_;
      if (part == kGatedParts) {
        conclude(patch, values);
      } else {
        matrix.data = nullptr;
        with_operand(kPreactivation, part, [&](const Matrix& own) { matrix = own; });
      }
      const Type to = part == kGatedParts ? type() : type(kPreactivation);
      if (matrix.data != nullptr) patch.write(to, matrix, values[0]);
      if constexpr (kGatedParts == 2) {
        assign(values[0], [&](int i, int j) {
          const auto other = values[1][i][j];
          values[1][i][j] = values[0][i][j];
          return other;
        });
      }
    }
  }

  // Computes alpha * scale_a * scale_b * accumulator + beta * C + bias in place. Each step covers
  // the whole patch, so that its loads are in flight together.
  template <class Patch, class Real, int Rows, int Columns>
  GS_DEVICE void apply_terms(const Patch& patch, Real (&values)[kGatedParts][Rows][Columns]) const {
    GS_UNROLL
    for (int half = 0; half < kGatedParts; ++half) apply_terms(patch, half, values[half]);
  }

  // Applies the activation or formula, then scale_d. The result is left in the first gated part.
  template <class Patch, class Real, int Rows, int Columns>
  GS_DEVICE void conclude(const Patch& patch, Real (&values)[kGatedParts][Rows][Columns]) const {
    const auto change = [&](const auto& function) {
      assign(values[0], [&](int i, int j) { return function(values[0][i][j]); });
    };
    if constexpr (kIsCustom) {
      apply_formula(patch, values);
    } else if (arguments_.epilogue.activation == Activation::relu) {
      change([](Real x) { return functions::relu(x); });
    } else if (arguments_.epilogue.activation == Activation::gelu) {
      change([](Real x) { return functions::gelu(static_cast<float>(x)); });
    } else if (arguments_.epilogue.activation == Activation::silu) {
      change([](Real x) { return functions::silu(static_cast<float>(x)); });
    } else if (arguments_.epilogue.activation == Activation::gelu_tanh) {
      change([](Real x) { return functions::gelu_tanh(static_cast<float>(x)); });
    }
    if (!has(kScaleD)) return;
    const float factor = scale(kScaleD);
    const bool multiplies_zeros = has_product();
    change([&](Real x) { return multiplies_zeros || x != 0 ? x * factor : x; });
  }

  // The scalar by which a plain call multiplies its accumulators; 1 for any other call.
  GS_DEVICE Factor factor() const { return factor_; }

  // Calls `visit` with each matrix that the epilogue reads, from the tile's corner.
  template <class Visit>
  GS_DEVICE void for_each_input(const Visit& visit) const {
    GS_UNROLL
    for (int index = 0; index < kInput + Formula::kInputs; ++index) {
      if (runs_along_k(index) || index == kZeroA || index == kSumsB) continue;
      GS_UNROLL
      for (int half = 0; half < (shape_of(index) == Shape::out ? 1 : kGatedParts); ++half) {
        with_operand(static_cast<Operand>(index), half, visit);
      }
    }
  }

  // Calls `use` unless this tile has no such operand.
  template <class Use>
  GS_DEVICE void with_operand(Operand operand, int half, const Use& use) const {
    if (!has(operand)) return;
    const Matrix whole = scheduler_.matrix(operand, work);
    if (whole.data != nullptr) use(at_tile(whole, half));
  }

 private:
  GS_DEVICE bool has(int operand) const {
    return (arguments_.epilogue.present >> operand & 1) != 0;
  }
  // An empty product must stay 0, although an idle expert's scale is often NaN or infinite.
  GS_DEVICE bool has_product() const { return scheduler_.has_product(work); }

  GS_DEVICE Matrix at_tile(const Matrix& matrix, int half = 0) const {
    return from_origin(matrix, work.row, work.column + (half ? scheduler_.columns(work) / 2 : 0));
  }

  GS_DEVICE float scale(Operand operand) const {
    if (!has(operand)) return 1;
    const char* data = scheduler_.matrix(operand, work).data;
    return data == nullptr ? 1 : constant_load(reinterpret_cast<const float*>(data));
  }

  // Takes off the product of a value for the row and one for the column.
  template <class Patch, int Rows, int Columns>
  GS_DEVICE void correct(const Patch& patch, int half, double (&x)[Rows][Columns]) const {
    int factors[Rows][1];
    assign(factors, [](int /*i*/, int /*j*/) { return 1; });
    bool has_rows = false;
    with_operand(kZeroA, half, [&](const Matrix& matrix) {
      assign(factors, [&](int i, int /*j*/) { return global_load<int>(patch.in(matrix, i)); });
      has_rows = true;
    });
    Matrix columns{constant_word<1>(), 0, 0, 0};
    bool has_columns = false;
    with_operand(kSumsB, half, [&](const Matrix& matrix) {
      columns = matrix;
      has_columns = true;
    });
    if (!has_rows && !has_columns) return;  // in a list
    GS_UNROLL
    for (int j = 0; j < Columns; ++j) {
      const double y = global_load<int>(patch.in(columns, 0) + j * columns.column_stride);
      GS_UNROLL
      for (int i = 0; i < Rows; ++i) x[i][j] -= factors[i][0] * y;
    }
  }

  template <class Patch, class Real, int Rows, int Columns>
  GS_DEVICE void apply_scales(const Patch& patch, int half, Real (&x)[Rows][Columns]) const {
    const auto alpha = static_cast<Real>(arguments_.alpha);
    Real factors[Rows][1];
    assign(factors, [&](int /*i*/, int /*j*/) { return alpha; });
    const auto into_factors = [&](const Matrix& matrix) {
      assign(factors, [&](int i, int /*j*/) {
        return factors[i][0] * global_load<float>(patch.in(matrix, i));
      });
    };
    with_operand(kScaleA, half, into_factors);
    bool is_done = alpha == 1 && !has(kScaleA) && !has(kScaleB);
    // Every path multiplies in the same order, so that all give the same bits.
    with_operand(kScaleB, half, [&](const Matrix& matrix) {
      // With one column, clang would merge both branches into a store through a pointer to scratch.
      if (Columns == 1 || matrix.column_stride == 0) return into_factors(matrix);
      patch.read_columns(Type::f32, matrix,
                         [&](int i, int j, Real y) { x[i][j] *= factors[i][0] * y; });
      is_done = true;
    });
    if (!is_done) assign(x, [&](int i, int j) { return x[i][j] * factors[i][0]; });
  }

  template <class Patch, class Real, int Rows, int Columns>
  GS_DEVICE void apply_terms(const Patch& patch, int half, Real (&x)[Rows][Columns]) const {
    if constexpr (Patch::kHasIntegers && sizeof(Real) == sizeof(double)) {  // see stores_boxes
      if (has_product() && (has(kZeroA) || has(kSumsB))) correct(patch, half, x);
    }
    if (has_product()) apply_scales(patch, half, x);
    with_operand(kC, half, [&](const Matrix& matrix) {
      const auto beta = static_cast<Real>(arguments_.beta);
      patch.read_all(type(kC), matrix, [&](int i, int j, Real y) { x[i][j] += beta * y; });
    });
    with_operand(kBias, half, [&](const Matrix& matrix) {
      const auto add = [&](int i, int j, Real y) { x[i][j] += y; };
      if (matrix.column_stride == 0) return patch.read_rows(type(kBias), matrix, add);
      patch.read_columns(type(kBias), matrix, add);
    });
  }

  template <class Patch, class Real, int Rows, int Columns>
  GS_DEVICE void apply_formula(const Patch& patch,
                               Real (&values)[kGatedParts][Rows][Columns]) const {
    constexpr int kRuns = Formula::kInputs > 2   ? 2
                          : Formula::kInputs > 0 ? 4
                                                 : 8;  // as registers allow
    patch.template for_each_stretch<kRuns>([&](int first, auto stretch) {
      float inputs[Rows][decltype(stretch)::kColumns][kArguments] = {};
      GS_UNROLL
      for (int n = 0; n < Formula::kInputs; ++n) {
        const Type type = arguments_.epilogue.types[kInput + n];
        const auto keep = [&](int i, int j, float y) { inputs[i][j][kGatedParts + n] = y; };
        with_operand(static_cast<Operand>(kInput + n), 0, [&](const Matrix& matrix) {
          if (matrix.column_stride == 0) return stretch.read_rows(type, matrix, keep);
          stretch.read_all(type, matrix, keep);
        });
      }
      GS_UNROLL
      for (int n = 0; n < Rows * decltype(stretch)::kColumns; ++n) {
        const int i = n % Rows;
        const int j = n / Rows;
        GS_UNROLL
        for (int half = 0; half < kGatedParts; ++half)
          inputs[i][j][half] = static_cast<float>(values[half][i][first + j]);
        values[0][i][first + j] = Formula::of(inputs[i][j]);
      }
    });
  }

  const Arguments& arguments_;
  const Scheduler& scheduler_;
  Matrix target_;
  Factor factor_ = 1;
};

}  // namespace gemmsmith
