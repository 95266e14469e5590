#include "api/weights.hpp"

#include <algorithm>
#include <bit>
#include <initializer_list>
#include <utility>
#include <vector>

#include "api/device.hpp"
#include "error.hpp"
#include "launch/execute.hpp"

namespace gemmsmith {
namespace {

#define FORMAT(name, bits, code) \
  static_assert(std::to_underlying(Weights::name) == GEMMSMITH_##code);
#include "../../configs/weights.def"

// Kernels reach a tile's weights and words by 32-bit offsets.
constexpr i64 kMaxWeightExtent = 1 << 22;

// What the leading dimension of a prepared matrix holds.
struct Tag {
  u64 n : 24, k : 24, shift : 8, format : 7, sign : 1;
};

int group_shift(Weights format, i64 k, i64 group) {
  if (format == Weights::mxfp4) {
    require(group == kMxBlock, "MXFP4 has groups of 32, not of ", group);
    return std::countr_zero(u32{kWeightDepth});
  }
  if (group >= k) return kWholeRow;
  require(group > 0 && group % 32 == 0, "the groups have ", group,
          " values, but must have a multiple of 32, or a whole row");
  return std::countr_zero(static_cast<u64>(group | kWeightDepth));
}

class Arrangement {
 public:
  Arrangement(const gemmsmith_weights& weights, const gemmsmith_matrix& b, bool restores)
      : weights_(weights) {
    const WeightLayout layout = layout_of(b);
    const auto format = static_cast<gemmsmith_format>(layout.format);
    const gemmsmith_matrix described =
        prepared_matrix(format, weights.count, layout.n, layout.k, weights.group);
    require(described.ld == b.ld && described.batch_stride == b.batch_stride,
            "the count or the group is not that of b");
    arguments = {.layout = layout,
                 .prepared = static_cast<char*>(b.data),
                 .count = static_cast<int>(weights.count),
                 .group = static_cast<int>(std::clamp<i64>(weights.group, 1, kMaxWeightExtent)),
                 .restores = restores,
                 .is_fnuz = weights.values.dtype == GEMMSMITH_E4M3_FNUZ,
                 .has_whole_chunks = false,
                 .values = {},
                 .scales = {},
                 .zeros = {}};
    if (is_empty()) return;
    check_pointer(b.data, 16, 0, 0, "b");
    memory.push_back(
        {arguments.prepared, arguments.prepared + weights.count * layout.bytes(), !restores});
    take_values();
    take_scales();
  }

  bool is_empty() const {
    return arguments.count == 0 || arguments.layout.n == 0 || arguments.layout.k == 0;
  }

  ArrangeArguments arguments{};
  std::vector<Region> memory;

 private:
  using Types = std::initializer_list<Type>;

  void take_values() {
    const WeightLayout& layout = arguments.layout;
    const Type type = type_of(weights_.values.dtype, "values");
    const i64 columns = type == Type::fp4 ? divide_up(layout.k, 2) : layout.k;
    const auto take_as = [&](Types types) {
      arguments.values = take(weights_.values, types, columns, "values");
    };
    if (arguments.restores && size_of(type) == 2) {
      take_as({Type::f16, Type::bf16});
    } else if (layout.format == Weights::fp8) {
      take_as({Type::fp8});
    } else {
      take_as({Type::u8, layout.format == Weights::mxfp4 ? Type::fp4 : Type::i8});
    }
    const Matrix& values = arguments.values.matrix;
    arguments.has_whole_chunks =
        values.column_stride == 2 &&
        (std::bit_cast<i64>(values.data) | values.row_stride | values.batch_stride | 2 * columns) %
                16 ==
            0;
  }

  void take_scales() {
    const WeightLayout& layout = arguments.layout;
    if (arguments.restores && weights_.scales.data == nullptr) return;
    const bool is_mx = layout.format == Weights::mxfp4;
    const i64 groups =
        divide_up(layout.k, arguments.restores && !is_mx ? 1 << layout.shift : arguments.group);
    const auto take_as = [&](Types types) {
      arguments.scales = take(weights_.scales, types, groups, "scales");
    };
    if (is_mx) {
      take_as({Type::e8m0, Type::u8});
    } else if (arguments.restores) {
      take_as({Type::f32});
    } else {
      take_as({Type::f16, Type::bf16, Type::f32});
    }
    if (weights_.zeros.data == nullptr) return;
    require(!is_mx && layout.format != Weights::fp8, name_of(layout.format),
            " weights have no zero points");
    arguments.zeros = take(weights_.zeros, {Type::u8, Type::i8}, groups, "zeros");
  }

  ArrangeArguments::Plain take(const gemmsmith_array& array, Types types, i64 columns,
                               const char* name) {
    const Type type = type_of(array.dtype, name);
    if (!std::ranges::contains(types, type)) {
      std::string known;
      for (const Type each : types)
        known += (known.empty() ? "" : " or ") + std::string(row_of(each).name);
      fail(GEMMSMITH_UNSUPPORTED, name, " are ", row_of(type).name, ", but those of ",
           name_of(arguments.layout.format), " weights must be ", known);
    }
    Matrix matrix = to_matrix(array, name);
    if (arguments.count == 1) matrix.batch_stride = 0;
    require_stride(array, arguments.layout.n * columns, name);
    const Footprint bytes(matrix, arguments.layout.n, columns, arguments.count, size_of(type));
    require(bytes.end <= memory[0].begin || bytes.begin >= memory[0].end, name, " overlap b");
    memory.push_back({bytes.begin, bytes.end, arguments.restores});
    return {matrix, type};
  }

  const gemmsmith_weights& weights_;
};

}  // namespace

gemmsmith_matrix prepared_matrix(gemmsmith_format format, i64 count, i64 n, i64 k, i64 group) {
  require(format > 0 && format < std::to_underlying(Weights::count), "unknown format of weights");
  require(std::min({count, n, k}) >= 0 && std::max({count, n, k}) <= kMaxWeightExtent &&
              count * divide_up(n, kPanelRows) < i64{1} << 31 && 1.0 * count * n * k < 0x1p50,
          count, " weights of ", n, "x", k, " are past the limit of ", kMaxWeightExtent,
          " on each axis");
  const Tag tag{static_cast<u64>(n), static_cast<u64>(k),
                static_cast<u64>(group_shift(static_cast<Weights>(format), k, group)),
                static_cast<u64>(format), 0};
  gemmsmith_matrix b{nullptr, GEMMSMITH_U8, GEMMSMITH_PREPARED, std::bit_cast<int64_t>(tag), 0};
  b.batch_stride = count > 1 ? layout_of(b).bytes() : 0;
  return b;
}

WeightLayout layout_of(const gemmsmith_matrix& b) {
  const auto tag = std::bit_cast<Tag>(b.ld);
  require(b.layout == GEMMSMITH_PREPARED && tag.format > 0 &&
              tag.format < std::to_underlying(Weights::count) && tag.n <= kMaxWeightExtent &&
              tag.k <= kMaxWeightExtent &&
              (tag.shift == kWholeRow || (tag.shift >= 5 && tag.shift <= 7)),
          "b is not from gemmsmith_prepared_matrix");
  return {static_cast<Weights>(tag.format), static_cast<int>(tag.n), static_cast<int>(tag.k),
          static_cast<int>(tag.shift)};
}

void arrange(gemmsmith_device& device, const gemmsmith_weights& weights, const gemmsmith_matrix& b,
             bool restores, void* stream) {
  const Arrangement arrangement(weights, b, restores);
  if (arrangement.is_empty()) return;
  const i64 panels = weights.count * arrangement.arguments.layout.rows() / kPanelRows;
  launch_helper(device, device.library.helper(Role::arrange), panels, &arrangement.arguments,
                arrangement.memory, stream);
}

}  // namespace gemmsmith
