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

// A block's place among those that share a tile.
struct Share {
  u32 tile, first_slot;
  int own, count;
};

// The rows and K range that one group owns.
struct Extent {
  int row, rows, columns, k, depth;
};

#ifdef __CUDACC__
constexpr bool kHasXcds = false;
#else
constexpr bool kHasXcds = true;
#endif

// Renumbers the blocks so that those on one XCD are adjacent and share operands in its L2.
GS_DEVICE u32 xcd_major(u32 block, u32 blocks, u32 xcds) {
  if (!kHasXcds || xcds == 1) return block;
  const u32 xcd = block % xcds;
  const u32 extra = blocks % xcds;
  return xcd * (blocks / xcds) + (xcd < extra ? xcd : extra) + block / xcds;
}

// Whether the other launch of an emulated call does the work.
GS_DEVICE bool is_skipped(const Guard& guard) {
  return guard.flag != nullptr && constant_load(guard.flag) != guard.runs_on;
}

// The base of both schedulers. A worker is `Cluster` blocks, and takes every `workers`-th tile.
template <int Cluster>
class TileWalk {
 public:
  // Makes the next tile the one given by `index`, a value of the dynamic tile counter.
  GS_DEVICE void take_dynamic_tile(u32 index) { tile_ = workers_ + index; }

 protected:
  GS_DEVICE TileWalk(const Arguments& arguments, int height, int width)
      : arguments_(arguments),
        height_(height),
        width_(width),
        workers_(block_count() / Cluster),
        tile_(xcd_major(block_id() / Cluster, workers_, arguments.xcds)) {}

  template <class Place>
  GS_DEVICE Work work_at(int group, Place place, u32 split_depth, const Extent& extent) const {
    const u64 skipped = u64{place.split} * split_depth;
    const int k =
        skipped < static_cast<u64>(extent.depth) ? static_cast<int>(skipped) : extent.depth;
    const int row = static_cast<int>(place.row * height_);
    const int column = static_cast<int>(place.column * width_);
    return {.group = group,
            .split = static_cast<int>(place.split),
            .row = extent.row + row,
            .column = column,
            .k = extent.k + k,
            .rows = min(height_, extent.rows - row),
            .columns = min(width_, extent.columns - column),
            .depth = min(static_cast<int>(split_depth), extent.depth - k)};
  }

  GS_DEVICE Matrix strided(Operand operand, const Work& work) const {
    Matrix matrix = arguments_.problem.operands[operand];
    matrix.data += work.group * matrix.batch_stride;
    return matrix;
  }

  const Arguments& arguments_;
  int height_, width_;
  u32 workers_;
  u32 tile_;
};

// Problems of one size, a stride apart. A plain GEMM is a batch of one.
template <int M, int N, int K, int Cluster = 1, bool Combines = false>
class BatchScheduler : public TileWalk<Cluster> {
 public:
  GS_DEVICE explicit BatchScheduler(const Arguments& arguments, int height = M, int width = N)
      : TileWalk<Cluster>(arguments, height, width) {}

  GS_DEVICE bool next(Work& work) {
    const Problem& problem = this->arguments_.problem;
    const BatchTiles& tiles = this->arguments_.tiles;
    if (this->tile_ >= tiles.count) return false;
    if (M <= 64 && tiles.is_one_row) {  // every instruction before the first load delays it
      const int column = static_cast<int>(this->tile_ * this->width_);
      work = {0, 0, 0, column, 0, problem.m, min(this->width_, problem.n - column), problem.k};
      this->tile_ += this->workers_;
      return true;
    }
    const bool is_shared = Combines && this->tile_ >= tiles.whole;
    const Sharing& sharing = this->arguments_.sharing;
    u32 tile = this->tile_;
    if (is_shared) {
      const u32 run = (this->tile_ - tiles.whole) * sharing.run.value;
      start_ = start_ < run || start_ == kNone
                   ? run
                   : (sharing.depth.divide(start_) + 1) * sharing.depth.value;
      tile = tiles.whole + sharing.depth.divide(start_);
    }
    const u32 group = tiles.in_matrix.divide(tile);
    work = this->work_at(static_cast<int>(group),
                         tiles.grid.place(tile - group * tiles.in_matrix.value), tiles.split_depth,
                         {0, problem.m, problem.n, 0, problem.k});
    if (is_shared) {
      const u32 first = start_ - (tile - tiles.whole) * sharing.depth.value;
      const u32 left = (this->tile_ - tiles.whole + 1) * sharing.run.value - start_;
      work.k = static_cast<int>(first * K);
      work.depth = min(static_cast<int>(left * K), problem.k - work.k);
      if (first + left > sharing.depth.value && tile + 1 < tiles.whole + sharing.tiles) return true;
    }
    this->tile_ += this->workers_;
    return true;
  }

  // Whether other blocks have the rest of the last tile's K.
  GS_DEVICE bool is_shared(const Work& work) const {
    return start_ != kNone && work.depth < this->arguments_.problem.k;
  }
  GS_DEVICE Share share() const {
    const Sharing& sharing = this->arguments_.sharing;
    const u32 tile = sharing.depth.divide(start_);
    const u32 first = sharing.run.divide(tile * sharing.depth.value);
    const u32 last = sharing.run.divide((tile + 1) * sharing.depth.value - 1);
    return {tile, first + tile, static_cast<int>(sharing.run.divide(start_) - first),
            static_cast<int>(last - first + 1)};
  }

  GS_DEVICE Matrix matrix(Operand operand, const Work& work) const {
    return this->strided(operand, work);
  }
  GS_DEVICE int columns(const Work& /*work*/) const { return this->arguments_.problem.n; }
  GS_DEVICE bool has_product(const Work& /*work*/) const { return this->arguments_.problem.k > 0; }

 private:
  static constexpr u32 kNone = ~0U;
  u32 start_ = kNone;  // of the last share, among the K tiles of `Sharing`
};

// Groups whose sizes are known only on the device. Each lane counts the tiles of one group, so a
// wave finds its tile among kWaveSize groups with one ballot, and no set-up kernel is needed.
template <int M, int N, int K, int Cluster = 1>
class GroupScheduler : public TileWalk<Cluster> {
 public:
  GS_DEVICE explicit GroupScheduler(const Arguments& arguments, int height = M, int width = N)
      : TileWalk<Cluster>(arguments, height, width) {}

  GS_DEVICE bool next(Work& work) {
    // Rows past the last offset get extra tiles, which belong to the last group and have K = 0.
    const int groups = this->arguments_.groups + (is(Grouping::ragged_m) ? 1 : 0);
    for (; first_group_ < groups; first_group_ += kWaveSize) {
      const int id = id_of(first_group_ + lane_id());
      const Extent mine = extent_of(first_group_ + lane_id());
      const int tiles =
          static_cast<int>(tiles_down(mine) * tiles_across(mine) * this->arguments_.splits);
      const int end = first_tile_ + scan(tiles, [](int a, int b) { return a + b; });
      const int lane = count_lanes(static_cast<u32>(end) <= this->tile_);
      if (lane < kWaveSize) {
        const Extent extent{from(lane, mine.row), from(lane, mine.rows), from(lane, mine.columns),
                            from(lane, mine.k), from(lane, mine.depth)};
        work = place(from(lane, id), this->tile_ - from(lane, end - tiles), extent);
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
  struct Divisor {
    GS_DEVICE explicit Divisor(u32 divisor) : value(divisor) {}
    GS_DEVICE u32 divide(u32 x) const { return quotient(x, value); }
    u32 value;
  };

  GS_DEVICE u32 tiles_down(const Extent& extent) const {
    return quotient(extent.rows + this->height_ - 1, this->height_);
  }
  GS_DEVICE u32 tiles_across(const Extent& extent) const {
    return quotient(extent.columns + this->width_ - 1, this->width_);
  }

  GS_DEVICE Work place(int group, u32 index, const Extent& extent) const {
    const u32 splits = this->arguments_.splits;
    const TileGrid<Divisor> grid(tiles_down(extent), tiles_across(extent),
                                 this->arguments_.tile_group);
    auto at = grid.place(index);
    const auto shared = [](u32 value) {
      return static_cast<u32>(uniform(static_cast<int>(value)));
    };
    at = {shared(at.split), shared(at.row), shared(at.column)};
    const u32 depth = splits == 1
                          ? extent.depth
                          : shared(quotient(ceil_div(extent.depth, K) + splits - 1, splits) * K);
    return this->work_at(group, at, depth, extent);
  }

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

  GS_DEVICE int id_of(int group) const {
    group = min(group, max(this->arguments_.groups - 1, 0));
    const int* const ids = is(Grouping::ragged_m) ? this->arguments_.group_ids : nullptr;
    return ids != nullptr ? constant_load(ids + group) : group;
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
    if (is(Grouping::masked)) return {0, offset(group, problem.m), problem.n, 0, problem.k};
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
