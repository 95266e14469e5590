// Tile schedulers: the only difference between plain, batched, split-K and grouped GEMM.
#pragma once

#include "gemmsmith/base.hpp"

namespace gemmsmith {

// One output tile and its share of K. All lanes of a block hold the same values.
struct Work {
  int group, split;
  int row, column, k;        // origin
  int rows, columns, depth;  // extent inside the problem
};

// The part of the output that a tile produces. A gated tile yields one output column for every two
// columns of B.
template <int GatedParts>
GS_DEVICE Work in_output(Work work) {
  work.column /= GatedParts;
  work.columns /= GatedParts;
  return work;
}

// The rows and K range that one group owns.
struct Extent {
  int row, rows, columns, k, depth;
};

// Renumbers the blocks so that those on one XCD are adjacent and share operands in its L2.
GS_DEVICE u32 xcd_major(u32 block, u32 blocks, u32 xcds) {
  if (xcds == 1) return block;
  const u32 xcd = block % xcds;
  const u32 extra = blocks % xcds;
  return xcd * (blocks / xcds) + (xcd < extra ? xcd : extra) + block / xcds;
}

// The base of both schedulers. A worker is `Cluster` blocks, and takes every `workers`-th tile. The
// tile width is a launch argument.
template <int M, int K, int Cluster>
class TileWalk {
 public:
  // Makes the next tile the one given by `index`, a value of the dynamic tile counter.
  GS_DEVICE void take_dynamic_tile(u32 index) { tile_ = workers_ + index; }

 protected:
  GS_DEVICE TileWalk(const Arguments& arguments, int width)
      : arguments_(arguments),
        width_(width),
        workers_(block_count() / Cluster),
        tile_(xcd_major(block_id() / Cluster, workers_, arguments.xcds)) {}

  GS_DEVICE u32 tiles_across(const Extent& extent) const {
    return quotient(extent.columns + width_ - 1, width_);
  }
  GS_DEVICE u32 tiles_in(const Extent& extent) const {
    return ceil_div(extent.rows, M) * tiles_across(extent) * arguments_.splits;
  }

  // Tiles run down the rows of a tile group, then across; the split varies slowest.
  GS_DEVICE Work place(int group, u32 index, const Extent& extent) const {
    const u32 tile_rows = ceil_div(extent.rows, M);
    const u32 tile_columns = tiles_across(extent);
    u32 split = 0;
    int k = 0;
    int depth = extent.depth;
    if (arguments_.splits > 1) {
      split = quotient(index, tile_rows * tile_columns);
      index -= split * tile_rows * tile_columns;
      const u64 share =
          u64{quotient(ceil_div(depth, K) + arguments_.splits - 1, arguments_.splits)} * K;
      k = split * share < static_cast<u64>(depth) ? static_cast<int>(split * share) : depth;
      depth = share < static_cast<u64>(depth - k) ? static_cast<int>(share) : depth - k;
    }
    const u32 tile_group = min(arguments_.tile_group, static_cast<int>(tile_rows));
    u32 group_top = quotient(index, tile_group * tile_columns) * tile_group;
    // Each tile group reads all of B, so a short last group is merged into the one before.
    if (tile_rows - group_top < tile_group / 2) group_top -= tile_group;
    const u32 group_rows =
        tile_rows - group_top < tile_group + tile_group / 2 ? tile_rows - group_top : tile_group;
    const u32 in_group = index - group_top * tile_columns;
    const u32 across = quotient(in_group, group_rows);
    const int row = uniform(static_cast<int>((group_top + in_group - across * group_rows) * M));
    const int column = uniform(static_cast<int>(across * width_));
    return {.group = uniform(group),
            .split = uniform(static_cast<int>(split)),
            .row = extent.row + row,
            .column = column,
            .k = uniform(extent.k + k),
            .rows = min(M, extent.rows - row),
            .columns = min(width_, extent.columns - column),
            .depth = uniform(depth)};
  }

  GS_DEVICE Matrix strided(Operand operand, const Work& work) const {
    Matrix matrix = arguments_.problem.operands[operand];
    matrix.data += work.group * matrix.batch_stride;
    return matrix;
  }

  const Arguments& arguments_;
  int width_;
  u32 workers_;
  u32 tile_;
};

// Problems of one size, a stride apart. A plain GEMM is a batch of one.
template <int M, int N, int K, int Cluster = 1>
class BatchScheduler : public TileWalk<M, K, Cluster> {
 public:
  GS_DEVICE explicit BatchScheduler(const Arguments& arguments, int width = N)
      : TileWalk<M, K, Cluster>(arguments, width) {}

  GS_DEVICE bool next(Work& work) {
    const Problem& problem = this->arguments_.problem;
    const Extent extent{0, problem.m, problem.n, 0, problem.k};
    const u32 tiles = this->tiles_in(extent);
    if (this->tile_ >= tiles * this->arguments_.groups) return false;
    if (M <= 64 && tiles == 1) {  // placing a tile takes longer than multiplying a tiny matrix
      work = {uniform(static_cast<int>(this->tile_)), 0, 0, 0, 0, problem.m, problem.n, problem.k};
    } else {
      const u32 group = quotient(this->tile_, tiles);
      work = this->place(static_cast<int>(group), this->tile_ - group * tiles, extent);
    }
    this->tile_ += this->workers_;
    return true;
  }

  GS_DEVICE Matrix matrix(Operand operand, const Work& work) const {
    return this->strided(operand, work);
  }
  GS_DEVICE int columns(const Work& /*work*/) const { return this->arguments_.problem.n; }
  GS_DEVICE bool has_product(const Work& /*work*/) const { return this->arguments_.problem.k > 0; }
};

// Groups whose sizes are known only on the device. Each lane counts the tiles of one group, so a
// wave finds its tile among kWaveSize groups with one ballot, and no set-up kernel is needed.
template <int M, int N, int K, int Cluster = 1>
class GroupScheduler : public TileWalk<M, K, Cluster> {
 public:
  GS_DEVICE explicit GroupScheduler(const Arguments& arguments, int width = N)
      : TileWalk<M, K, Cluster>(arguments, width) {}

  GS_DEVICE bool next(Work& work) {
    // Rows past the last offset get extra tiles, which belong to the last group and have K = 0.
    const int groups = this->arguments_.groups + (is(Grouping::ragged_m) ? 1 : 0);
    for (; first_group_ < groups; first_group_ += kWaveSize) {
      const Extent mine = extent_of(first_group_ + lane_id());
      const int tiles = static_cast<int>(this->tiles_in(mine));
      const int end = first_tile_ + scan(tiles, [](int a, int b) { return a + b; });
      const int lane = count_lanes(static_cast<u32>(end) <= this->tile_);
      if (lane < kWaveSize) {
        const Extent extent{from(lane, mine.row), from(lane, mine.rows), from(lane, mine.columns),
                            from(lane, mine.k), from(lane, mine.depth)};
        const int group = min(first_group_ + lane, max(this->arguments_.groups - 1, 0));
        work = this->place(group, this->tile_ - from(lane, end - tiles), extent);
        this->tile_ += this->workers_;
        return true;
      }
      first_tile_ = from(kWaveSize - 1, end);
      first_row_ = from(kWaveSize - 1, mine.row + mine.rows);
    }
    return false;
  }

  GS_DEVICE Matrix matrix(Operand operand, const Work& work) const {
    if (is(Grouping::list)) {
      const Matrix& matrix = this->arguments_.list[work.group].operands[operand];
      return {constant_load(&matrix.data), constant_load(&matrix.row_stride),
              constant_load(&matrix.column_stride), 0};
    }
    return this->strided(operand, work);
  }
  GS_DEVICE int columns(const Work& work) const {
    if (is(Grouping::list)) return constant_load(&this->arguments_.list[work.group].n);
    return this->arguments_.problem.n;
  }
  GS_DEVICE static bool has_product(const Work& work) { return work.depth > 0; }

 private:
  GS_DEVICE bool is(Grouping grouping) const { return this->arguments_.grouping == grouping; }

  GS_DEVICE static int from(int lane, int value) { return uniform(shuffle(value, lane)); }

  // Inclusive scan over the lanes of non-negative values.
  template <class Combine>
  GS_DEVICE static int scan(int value, Combine combine) {
    GS_UNROLL
    for (int distance = 1; distance < kWaveSize; distance *= 2) {
      const int earlier = shuffle(value, (lane_id() - distance) & (kWaveSize - 1));
      value = combine(value, lane_id() >= distance ? earlier : 0);
    }
    return value;
  }

  GS_DEVICE int offset(int group, int limit) const {
    if (group >= this->arguments_.groups) return limit;
    return clamp(constant_load(this->arguments_.offsets + group), 0, limit);
  }

  // Offsets come unchecked from the device: they are clamped, and a decrease is an empty group.
  GS_DEVICE Extent extent_of(int group) const {
    const Problem& problem = this->arguments_.problem;
    const bool exists = group < this->arguments_.groups;
    if (is(Grouping::ragged_m)) {
      const int end =
          scan(max(offset(group, problem.m), first_row_), [](int a, int b) { return max(a, b); });
      const int previous = shuffle(end, (lane_id() - 1) & (kWaveSize - 1));
      const int row = lane_id() == 0 ? first_row_ : previous;
      return {row, end - row, problem.n, 0, exists ? problem.k : 0};
    }
    if (!exists) return {};
    if (is(Grouping::ragged_k)) {
      const int k = group == 0 ? 0 : offset(group - 1, problem.k);
      return {0, problem.m, problem.n, k, max(offset(group, problem.k) - k, 0)};
    }
    const Problem& listed = this->arguments_.list[group];
    return {0, constant_load(&listed.m), constant_load(&listed.n), 0, constant_load(&listed.k)};
  }

  // Where the current window of kWaveSize groups begins.
  int first_group_ = 0;
  int first_tile_ = 0;
  int first_row_ = 0;
};

}  // namespace gemmsmith
