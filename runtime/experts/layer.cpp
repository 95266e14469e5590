#include "experts/layer.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "error.hpp"
#include "launch/execute.hpp"
#include "select/select.hpp"

namespace gemmsmith {
namespace {

constexpr i64 kMaxCount = i64{1} << 30;
constexpr i64 kFewBytes = 128 << 10;  // of tokens, which one block of the router may have to copy

gemmsmith_matrix transposed(gemmsmith_matrix matrix) {
  const bool by_rows = matrix.layout == GEMMSMITH_ROW_MAJOR;
  matrix.layout = by_rows ? GEMMSMITH_COLUMN_MAJOR : GEMMSMITH_ROW_MAJOR;
  return matrix;
}

gemmsmith_problem product(i64 m, i64 n, i64 k, const gemmsmith_matrix& a, const gemmsmith_matrix& b,
                          const gemmsmith_matrix& d, const gemmsmith_vector& bias = {}) {
  gemmsmith_problem problem{};
  std::tie(problem.m, problem.n, problem.k) = std::tuple(m, n, k);
  std::tie(problem.a, problem.b, problem.d, problem.bias) = std::tuple(a, b, d, bias);
  return problem;
}

// Of a temporary.
Rows as_rows(const gemmsmith_matrix& matrix) {
  const Type type = type_of(matrix.dtype, "x");
  return {static_cast<char*>(matrix.data), matrix.ld * size_of(type), type};
}

bool is_e4m3(const gemmsmith_matrix& weights) {
  return weights.layout != GEMMSMITH_PREPARED &&
         (weights.dtype == GEMMSMITH_E4M3 || weights.dtype == GEMMSMITH_E4M3_FNUZ);
}

bool are_aligned(i64 columns, std::initializer_list<Rows> all) {
  return std::ranges::all_of(all, [&](const Rows& rows) {
    return rows.data == nullptr ||
           (std::bit_cast<i64>(rows.data) | rows.stride | columns * size_of(rows.type)) % 16 == 0;
  });
}

}  // namespace

ExpertLayer::ExpertLayer(gemmsmith_device& device, const gemmsmith_layer& layer,
                         const gemmsmith_gradients* gradients, void* workspace)
    : device_(device), layer_(layer) {
  constexpr i64 kNowhere = i64{1} << 55;  // above all memory, so it overlaps no operand
  base_ = std::bit_cast<char*>(
      round_up(workspace ? std::bit_cast<i64>(workspace) : kNowhere, WorkspaceLayout::kAlignment));
  check();
  const auto count = static_cast<int>(layer.tokens * layer.top_k);
  const i64 bytes = (layer.experts + 2 * i64{count}) * 4;
  require(gradients == nullptr || layer.routing != nullptr || bytes == 0,
          "the backward pass needs the forward one's routing");
  int* const ends = layer.routing ? layer.routing : reinterpret_cast<int*>(temporary(bytes));
  if (layer.routing) claim(ends, bytes, "routing", gradients == nullptr);
  routing_ = {ends,
              ends + layer.experts,
              ends + layer.experts + count,
              static_cast<int>(layer.experts),
              count,
              static_cast<int>(layer.top_k)};
  gradients ? backward(*gradients) : forward();
  memory_.push_back({base_, base_ + used_, true});
}

void ExpertLayer::check() {
  const gemmsmith_layer& x = layer_;
  const auto [least, most] = std::minmax({x.tokens, x.top_k, x.experts, x.hidden, x.inner});
  require(least >= 0 && most < kMaxCount && x.tokens * x.top_k < kMaxCount &&
              x.tokens * std::max<i64>(x.top_k, 1) * divide_up(x.hidden, 128) < 2 * kMaxCount &&
              x.tokens * x.top_k * x.inner < i64{1} << 44,
          "a size of the layer is negative, or it has too many elements");
  require(x.gate >= GEMMSMITH_GATE_SWIGLU && x.gate <= GEMMSMITH_GATE_CLAMPED, "unknown gate");
  require(x.gate != GEMMSMITH_GATE_CLAMPED || (x.limit > 0 && std::isfinite(x.alpha)),
          "the clamped gate needs a limit above 0, and an alpha");
  for (const auto& [dtype, name] : {std::pair(x.x.dtype, "x"), {x.weights_dtype, "weights"}}) {
    if (dtype > GEMMSMITH_F32 || dtype < GEMMSMITH_F16)
      fail(GEMMSMITH_UNSUPPORTED, name, " must be f16, bf16 or f32");
  }
  require(x.scale_block == 0 || x.scale_block == kScaleBlock, "scale_block must be 0 or 128");
  require((x.up_scales.data == nullptr || is_e4m3(x.up)) &&
              (x.down_scales.data == nullptr || is_e4m3(x.down)),
          "only plain weights in E4M3 take scales");
  const Type type = type_of(x.weights_dtype, "weights");
  weights_ = {static_cast<char*>(const_cast<void*>(x.weights)), size_of(type), type};
  if (x.tokens * x.top_k == 0) return;
  check_pointer(x.weights, size_of(type), 0, 0, "weights");
  claim(x.weights, x.tokens * x.top_k * size_of(type), "weights", false);
}

void ExpertLayer::forward() {
  const gemmsmith_layer& x = layer_;
  const i64 count = routing_.count;
  const int id_bytes = x.has_64_bit_ids ? 8 : 4;
  if (count > 0) check_pointer(x.ids, id_bytes, 0, 0, "ids");
  claim(x.ids, count * id_bytes, "ids", false);
  const Rows tokens = rows_of(x.x, x.tokens, x.hidden, "x", false);
  const Rows out = rows_of(x.out, x.tokens, x.hidden, "out", true);
  const gemmsmith_matrix sorted = sorted_rows(x.hidden), hidden = sorted_rows(x.inner);
  if (count < x.experts) {
    int* const ends = reinterpret_cast<int*>(temporary(2 * count * 4));
    row_groups_ = {ends, ends + count};
  }

  gemmsmith_problem up = product(count, 2 * x.inner, x.hidden, sorted, x.up, hidden, x.up_bias);
  const char* const epilogue = gate_epilogue();
  const bool is_fused = epilogue != nullptr;
  if (x.preactivation != nullptr || !is_fused) {
    (is_fused ? up.preactivation : up.d) = sorted_rows(2 * x.inner, x.preactivation);
    claim(x.preactivation, x.preactivation ? count * 2 * x.inner * size_of(out.type) : 0,
          "preactivation", true);
  }
  const auto quantised = in_fp8(up, x.up_scales, tokens, true);
  std::optional<Product> first = planned(up, GEMMSMITH_RAGGED_M, epilogue);
  route(tokens, as_rows(sorted),
        first && !quantised && !gathers_in_loads(*first, up, x.x, epilogue));
  quantise(quantised);
  add(first);
  if (!is_fused) gate(as_rows(up.d), as_rows(hidden), {}, nullptr);
  gemmsmith_problem down = product(count, x.hidden, x.inner, hidden, x.down, sorted, x.down_bias);
  quantise(in_fp8(down, x.down_scales, as_rows(hidden), false));
  multiply(down, GEMMSMITH_RAGGED_M);
  MixArguments sum = mixing(as_rows(sorted), out, false);
  sum.weights = weights_;
  mix(sum);
}

// The custom epilogue that applies the gate, or null if it needs a launch of its own.
const char* ExpertLayer::gate_epilogue() const {
  const char* const usual = layer_.gate == GEMMSMITH_GATE_SWIGLU ? "swiglu" : nullptr;
  const char* const name = layer_.epilogue ? layer_.epilogue : usual;
  const CustomEpilogue* const found = name ? device_.library.find_epilogue(name) : nullptr;
  if (found == nullptr || layer_.interleaved) return nullptr;
  require(found->gated_parts == 2 && found->inputs == 0, "the layer's epilogue ", name,
          " must be gated, and have no inputs");
  return name;
}

// If B is fp8, gives the problem its `scales`, and an A that `quantise` makes from the source.
std::optional<QuantiseArguments> ExpertLayer::in_fp8(gemmsmith_problem& problem,
                                                     const gemmsmith_array& scales, Rows source,
                                                     bool gathers) {
  if (!is_e4m3(problem.b)) return std::nullopt;
  require_hardware(problem.b.dtype, gathers ? "up" : "down", device_.library.table());
  // Rows start on cache lines, and the scales of a block are adjacent, as tiles read them.
  const i64 stride = round_up(problem.k, 128), rows = std::max<i64>(problem.m, 1);
  problem.a = {temporary(rows * stride), problem.b.dtype, GEMMSMITH_ROW_MAJOR, stride, 0};
  const bool has_blocks = layer_.scale_block != 0;
  char* const own = temporary(4 * rows * (has_blocks ? stride / kScaleBlock : 1));
  if (has_blocks) {
    problem.blocks_a = {own, GEMMSMITH_F32, 1, rows, 0};
    problem.blocks_b = scales;
  } else {
    problem.scale_a = {own, GEMMSMITH_F32, 1, 0};
    problem.scale_b = {scales.data, scales.dtype, scales.column_stride, scales.batch_stride};
  }
  QuantiseArguments arguments{
      mixing(source, as_rows(problem.a), gathers), {own, 4, 4 * rows, 0}, has_blocks};
  arguments.mix.columns = static_cast<int>(problem.k);
  arguments.mix.aligned = are_aligned(problem.k, {source});
  return arguments;
}

void ExpertLayer::quantise(const std::optional<QuantiseArguments>& arguments) {
  if (!arguments) return;
  const i64 step = QuantiseArguments::kRun * device_.library.helper(Role::quantise).threads;
  const i64 parts = arguments->has_blocks ? divide_up(arguments->mix.columns, step) : 1;
  require(routing_.count * parts < 2 * kMaxCount, "the layer has too many elements");
  steps_.push_back({Role::quantise, routing_.count * parts, *arguments});
}

// With `copies`, the tokens' rows are gathered too: by the same launch, if they are few.
void ExpertLayer::route(Rows tokens, Rows sorted, bool copies) {
  const MixArguments gather = mixing(tokens, sorted, true);
  const bool is_few = routing_.count <= RouteArguments::kMaxGathered &&
                      layer_.tokens * layer_.hidden * size_of(tokens.type) <= kFewBytes;
  RouteArguments route{gather, static_cast<const char*>(layer_.ids), layer_.has_64_bit_ids != 0,
                       row_groups_};
  if (!copies || !is_few) route.mix.target.data = nullptr;
  steps_.push_back({Role::route, layer_.experts + 1, route});
  if (copies && !is_few) mix(gather);
}

// Makes the product read the tokens themselves, if its kernel can.
bool ExpertLayer::gathers_in_loads(Product& product, gemmsmith_problem problem,
                                   const gemmsmith_matrix& tokens, const char* epilogue) const {
  const Kernel* const kernel = product.plan.kernel;
  if (kernel == nullptr || kernel->family != Family::tiled || product.plan.packs[kA]) return false;
  problem.a = tokens;
  gemmsmith_call given = call_of(problem, GEMMSMITH_RAGGED_M, epilogue);
  given.rows = routing_.assignments;
  given.source_rows = layer_.tokens;
  const Call indexed(given, device_.library, device_.compute_units, routing_.top_k);
  if (!loads_in_place(indexed, *kernel, kA)) return false;
  product.call = indexed;
  return true;
}

void ExpertLayer::backward(const gemmsmith_gradients& of) {
  const gemmsmith_layer& x = layer_;
  const i64 count = routing_.count;
  for (const gemmsmith_matrix& weights : {x.up, x.down}) {
    require(weights.layout != GEMMSMITH_PREPARED && !is_e4m3(weights),
            "the backward pass needs the weights dequantised, as by gemmsmith_restore");
  }
  require(x.preactivation != nullptr || count * x.inner == 0,
          "the backward pass needs the forward one's preactivation");
  const Rows of_out = rows_of(of.out, x.tokens, x.hidden, "the gradient of out", false);
  const i64 bytes = count * 2 * x.inner * size_of(of_out.type);
  // A thread reads its elements of the preactivation before it writes the same ones of the
  // gradient.
  if (of.preactivation != x.preactivation) claim(x.preactivation, bytes, "preactivation", false);
  claim(of.preactivation, of.preactivation ? bytes : 0, "the gradient of preactivation", true);
  claim(of.weights, of.weights ? 4 * count : 0, "the gradient of weights", true);
  const gemmsmith_matrix sorted = sorted_rows(x.hidden), hidden = sorted_rows(x.inner);
  const gemmsmith_matrix of_preactivation = sorted_rows(2 * x.inner, of.preactivation);

  const gemmsmith_problem back =
      product(count, x.inner, x.hidden, sorted, transposed(x.down), hidden);
  std::optional<Product> first = planned(back, GEMMSMITH_RAGGED_M);
  // The gradient of `down` reads the same rows along its K, for which they must be copied.
  if (of.down.data != nullptr || !first || !gathers_in_loads(*first, back, of.out))
    mix(mixing(of_out, as_rows(sorted), true));
  add(first);
  gate(as_rows(sorted_rows(2 * x.inner, x.preactivation)), as_rows(hidden),
       as_rows(of_preactivation), of.weights);
  if (of.down.data != nullptr) {
    multiply(product(x.inner, x.hidden, count, transposed(hidden), sorted, of.down),
             GEMMSMITH_RAGGED_K);
  }
  if (of.up.data != nullptr) {
    mix(mixing(rows_of(x.x, x.tokens, x.hidden, "x", false), as_rows(sorted), true));
    multiply(product(x.hidden, 2 * x.inner, count, transposed(sorted), of_preactivation, of.up),
             GEMMSMITH_RAGGED_K);
  }
  if (of.x.data == nullptr) return;
  multiply(product(count, x.hidden, 2 * x.inner, of_preactivation, transposed(x.up), sorted),
           GEMMSMITH_RAGGED_M);
  mix(mixing(as_rows(sorted), rows_of(of.x, x.tokens, x.hidden, "the gradient of x", true), false));
}

char* ExpertLayer::temporary(i64 bytes) {
  return base_ + std::exchange(used_, used_ + round_up(bytes + 1, WorkspaceLayout::kAlignment));
}

// A row for each assignment: the caller's, or else a temporary whose rows start on 16 bytes.
gemmsmith_matrix ExpertLayer::sorted_rows(i64 columns, void* data) {
  const int size = size_of(type_of(layer_.x.dtype, "x"));
  const i64 stride = data ? columns : round_up(columns, 16 / size);
  return {data ? data : temporary(routing_.count * stride * size), layer_.x.dtype,
          GEMMSMITH_ROW_MAJOR, stride, 0};
}

Rows ExpertLayer::rows_of(const gemmsmith_matrix& matrix, i64 rows, i64 columns, const char* name,
                          bool writes) {
  const Type type = type_of(layer_.x.dtype, "x");
  if (rows * columns == 0) return {nullptr, 0, type};
  require(matrix.dtype == layer_.x.dtype && (matrix.layout == GEMMSMITH_ROW_MAJOR || columns == 1),
          name, " must be row-major, and of the type of x");
  const Matrix checked = to_matrix(matrix, rows, columns, 1, name);
  claim(checked.data, (rows - 1) * checked.row_stride + columns * size_of(type), name, writes);
  return {checked.data, checked.row_stride, type};
}

void ExpertLayer::claim(const void* data, i64 bytes, const char* name, bool writes) {
  if (bytes == 0) return;
  const Region own{static_cast<const char*>(data), static_cast<const char*>(data) + bytes, writes};
  for (const Region& other : memory_) {
    require(!(writes || other.writable) || own.end <= other.begin || own.begin >= other.end, name,
            " overlaps another operand");
  }
  memory_.push_back(own);
}

MixArguments ExpertLayer::mixing(Rows source, Rows target, bool gathers) const {
  return {.routing = routing_,
          .source = source,
          .target = target,
          .weights = {},
          .tokens = static_cast<int>(layer_.tokens),
          .columns = static_cast<int>(layer_.hidden),
          .gathers = gathers,
          .aligned = are_aligned(layer_.hidden, {source, target})};
}

void ExpertLayer::mix(const MixArguments& arguments) {
  const i64 bytes = layer_.hidden * (arguments.aligned ? size_of(arguments.target.type) : 16);
  const i64 parts = divide_up(bytes, i64{16} * device_.library.helper(Role::mix).threads);
  const i64 rows = arguments.gathers ? routing_.count : layer_.tokens;
  steps_.push_back({Role::mix, rows * parts, arguments});
}

void ExpertLayer::gate(Rows preactivation, Rows hidden, Rows of_preactivation, float* of_weights) {
  const bool is_clamped = layer_.gate == GEMMSMITH_GATE_CLAMPED;
  const GateArguments arguments{
      .routing = routing_,
      .preactivation = preactivation,
      .hidden = hidden,
      .weights = of_preactivation.data ? weights_ : Rows{},
      .of_preactivation = of_preactivation,
      .of_weights = of_weights,
      .columns = static_cast<int>(layer_.inner),
      .gate = static_cast<Gate>(layer_.gate),
      .alpha = is_clamped ? layer_.alpha : 1,
      .limit = layer_.limit,
      .interleaved = layer_.interleaved != 0,
      .aligned = are_aligned(layer_.inner, {preactivation, hidden, of_preactivation})};
  steps_.push_back({Role::gate, routing_.count, arguments});
}

gemmsmith_call ExpertLayer::call_of(const gemmsmith_problem& problem, gemmsmith_grouping grouping,
                                    const char* epilogue) const {
  gemmsmith_call given = gemmsmith_default_call(&problem);
  given.grouping = grouping;
  given.count = layer_.experts;
  given.offsets = routing_.ends;
  given.epilogue = epilogue;
  given.max_compute_units = layer_.max_compute_units;
  given.batch_invariant = layer_.batch_invariant;
  return given;
}

auto ExpertLayer::planned(const gemmsmith_problem& problem, gemmsmith_grouping grouping,
                          const char* epilogue) const -> std::optional<Product> {
  const Call call(call_of(problem, grouping, epilogue), device_.library, device_.compute_units);
  if (!call.writes) return std::nullopt;
  return Product{call, best_plan(device_.library, call)};
}

void ExpertLayer::add(const std::optional<Product>& product) {
  if (!product) return;
  steps_.push_back({Role::gemm, std::ssize(products_), {}});
  products_.push_back(*product);
  products_.back().call.row_groups = row_groups_;
  product_bytes_ = std::max(product_bytes_, WorkspaceLayout(product->call, product->plan).bytes);
}

void ExpertLayer::run(void* stream) const {
  const Library& library = device_.library;
  // A call that finds a kernel missing is repeated, so it must not have overwritten its input.
  for (const auto& [call, plan] : products_)
    Helpers(library, call, plan).require_built(library, plan);
  for (const Step& step : steps_) {
    if (step.role != Role::gemm) library.require_built(library.helper(step.role));
  }
  for (const Step& step : steps_) {
    if (step.role == Role::gemm) {
      const auto& [call, plan] = products_[step.blocks_or_product];
      execute(device_, call, plan, {base_ + used_, static_cast<size_t>(product_bytes_)}, stream);
    } else if (step.blocks_or_product > 0) {
      const void* const arguments =
          std::visit([](const auto& own) -> const void* { return &own; }, step.arguments);
      launch_helper(device_, library.helper(step.role), step.blocks_or_product, arguments, memory_,
                    stream);
    }
  }
}

}  // namespace gemmsmith
