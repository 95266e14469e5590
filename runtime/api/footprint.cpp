#include "api/footprint.hpp"

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <optional>
#include <queue>
#include <vector>

#include "api/call.hpp"
#include "error.hpp"

namespace gemmsmith {
namespace {

constexpr i64 kMaxSpan = i64{1} << 56;

// Only interleaved operands get this far, so the common call never pays for it.
std::vector<const char*> sorted_runs(const Footprint& footprint) {
  std::vector<const char*> runs;
  for (i64 i = 0; i < footprint.outer.count; ++i) {
    for (i64 j = 0; j < footprint.inner.count; ++j) {
      runs.push_back(footprint.begin + i * footprint.outer.stride + j * footprint.inner.stride);
    }
  }
  std::ranges::sort(runs);
  return runs;
}

// An operand in a list, which has no batch axis: `count` runs of bytes.
struct Access {
  i64 begin, run, stride, count;
  size_t problem;
  bool writes;

  i64 end() const { return begin + (count - 1) * stride + run; }
  bool operator<(const Access& other) const { return begin > other.begin; }  // lowest on top
};

// Walks all runs by address. Returns a problem that writes a byte, and another that uses it.
std::optional<std::pair<size_t, size_t>> first_conflict(std::span<const Access> accesses) {
  std::priority_queue<Access> pending(accesses.begin(), accesses.end());
  struct {
    i64 end = 0;
    size_t problem = 0;
  } read, written;  // the runs so far that reach furthest
  while (!pending.empty()) {
    Access next = pending.top();
    pending.pop();
    if (next.begin < written.end) return std::pair(written.problem, next.problem);
    if (next.begin < read.end && next.writes) return std::pair(next.problem, read.problem);
    auto& furthest = next.writes ? written : read;
    if (next.begin + next.run > furthest.end) furthest = {next.begin + next.run, next.problem};
    next.begin += next.stride;
    if (--next.count > 0) pending.push(next);
  }
  return std::nullopt;
}

// Slices of one matrix are the usual interleaved operands, and one row shows that they are apart.
bool are_apart_in_every_row(std::span<const Access> accesses) {
  i64 pitch = 0;
  for (const Access& access : accesses) pitch = std::gcd(pitch, access.stride);
  if (pitch == 0) return false;
  std::vector<Access> row(accesses.begin(), accesses.end());
  for (Access& access : row) {
    access.begin = (access.begin - accesses.front().begin) % pitch;
    access.count = 1;
    if (access.end() > pitch) return false;
  }
  return !first_conflict(row);
}

std::vector<Access> sorted_accesses(const Call& call) {
  std::vector<Access> accesses;
  for (size_t i = 0; i < call.problems().size(); ++i) {
    const Problem& problem = call.problems()[i];
    for (const auto& [operand, name, use, partner] : kOperandRows) {
      const Footprint bytes = call.footprint(problem, operand);
      const bool in_place = operand != kD && bytes.begin == problem.operands[kD].data;
      if (bytes.empty() || in_place) continue;
      const auto [count, stride] = bytes.inner;
      accesses.push_back({reinterpret_cast<std::intptr_t>(bytes.begin), bytes.run,
                          count > 1 ? stride : 0, count, i, use == kOutput});
    }
  }
  std::ranges::sort(accesses, {}, &Access::begin);
  return accesses;
}

}  // namespace

Footprint::Footprint(const Matrix& matrix, i64 rows, i64 columns, i64 batch, int element_bytes)
    : begin(matrix.data), end(matrix.data) {
  if (matrix.data == nullptr || rows == 0 || columns == 0 || batch == 0) return;
  Axis along{matrix.column_stride == 0 ? 1 : columns, matrix.column_stride};
  inner = {matrix.row_stride == 0 ? 1 : rows, matrix.row_stride};
  outer = {matrix.batch_stride == 0 ? 1 : batch, matrix.batch_stride};
  if (along.stride != element_bytes && (inner.stride == element_bytes || along.count > 1)) {
    std::swap(along, inner);
  }
  run = along.count * element_bytes;
  if (inner.count == 1 || (outer.count > 1 && outer.stride < inner.stride)) std::swap(inner, outer);
  const __int128 span = run + static_cast<__int128>(inner.count - 1) * inner.stride +
                        static_cast<__int128>(outer.count - 1) * outer.stride;
  require(span < kMaxSpan, "an operand's sizes and strides overflow the address space");
  end = begin + static_cast<i64>(span);
}

bool Footprint::overlaps_itself() const {
  if (inner.count > 1 && inner.stride < run) return true;
  if (outer.count <= 1 || outer.stride >= (inner.count - 1) * inner.stride + run) return false;
  const auto runs = sorted_runs(*this);
  return std::ranges::adjacent_find(runs, [&](auto a, auto b) { return b < a + run; }) !=
         runs.end();
}

bool Footprint::overlaps(const Footprint& other) const {
  if (empty() || other.empty() || end <= other.begin || other.end <= begin) return false;
  const auto others = sorted_runs(other);
  return std::ranges::any_of(sorted_runs(*this), [&](const char* start) {
    const auto next = std::ranges::upper_bound(others, start - other.run);
    return next != others.end() && *next < start + run;
  });
}

void check_overlaps_between_problems(const Call& call) {
  const std::vector<Access> accesses = sorted_accesses(call);
  for (auto next = accesses.begin(); next != accesses.end();) {
    const auto first = next;
    for (i64 end = first->end(); next != accesses.end() && next->begin < end; ++next) {
      end = std::max(end, next->end());
    }
    const std::span interleaved(first, next);
    if (interleaved.size() == 1 || std::ranges::none_of(interleaved, &Access::writes) ||
        are_apart_in_every_row(interleaved)) {
      continue;
    }
    if (const auto conflict = first_conflict(interleaved)) {
      fail(GEMMSMITH_INVALID_ARGUMENT, "the output of problem ", conflict->first,
           " overlaps an operand of problem ", conflict->second);
    }
  }
}

}  // namespace gemmsmith
