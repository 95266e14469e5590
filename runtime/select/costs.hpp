// The constants of the cost model. They were fitted to times on an H100, as benchmarks/dispatch.py
// gives them, and AMD GPUs borrow them. They rank kernels well; none is a measurement on its own.
#pragma once

namespace gemmsmith::costs {

// In cycles:
constexpr double kLaunch = 2000;
constexpr double kAloneLaunch = 1230;  // extra, if a block must wait for the previous kernel's slot
constexpr double kClusterLaunch = 341;
constexpr double kLoadLatency = 2380;
constexpr double kStagedLatency = 1550;
constexpr double kMinKTile = 238;  // one warp issues its copies, and four wgmmas run in a chain
constexpr double kTmaTile = 1030;
constexpr double kProducerTile = 2130;  // to find the next tile
constexpr double kStagedTile = 1100;
constexpr double kWaveTile = 43.8;  // of a compute unit's time, for each wave of a tile
constexpr double kReduceLaunch = 3100;
constexpr double kReduceTile = 427;
constexpr double kPerPartial = 62.8;
constexpr double kPackLaunch = 2610;
// For each accumulator that a lane stores:
constexpr double kBoxSum = 15;
constexpr double kShiftedSum = 28.4;
constexpr double kPartialSum = 2.19;
constexpr double kStagedSum = 6.28;
constexpr double kFusedSum = 26.4;      // extra, with any epilogue term
constexpr double kActivatedSum = 32.6;  // extra again, with an activation
// As multiples of the table's cycles for a K tile:
constexpr double kTmaMatrix = 0.95;
constexpr double kPromotedMatrix = 1.08;  // fp8, which is promoted to f32 after each K tile
constexpr double kStagedMatrix = 1.25;
constexpr double kFmaMatrix = 1.1;    // f32
constexpr double kAloneIssue = 1.62;  // for an issue-bound wave that has its SIMD to itself
// For each element that the scalar loader reads, in cycles of a compute unit:
constexpr double kScalarIssue = 0.0511;
constexpr double kScalarAlongK = 0.0453;
constexpr double kScalarAcrossK = 0.0107;
// In cycles for 128 bytes on one compute unit:
constexpr double kOperandRead = 1.53;     // by wgmma, from shared memory
constexpr double kBusyCacheRead = 0.483;  // from the L2, when all compute units read
constexpr double kArrival = 1.85;         // from any block of the cluster
constexpr double kFetch = 0.0589;         // by this block
constexpr double kStagedRead = 2.2;
constexpr double kBoxStore = 0.371;
constexpr double kShiftedStore = 4.78;
constexpr double kPartialStore = 0.691;
constexpr double kStagedStore = 7.45;
constexpr double kLastStore = 0.258;  // more for the last tile, which nothing overlaps
// At the power limit, time follows energy. In cycles:
constexpr double kMatrixEnergy = 0.196;   // for each cycle of the tensor cores
constexpr double kOperandEnergy = 0.761;  // for 128 bytes
constexpr double kCacheEnergy = 1.16;
constexpr double kMemoryEnergy = 0.0248;  // for each cycle of the memory
// As multiples of the time that the bytes take at the memory's peak rate:
constexpr double kRead = 0.95;
constexpr double kUneven = 0.0552;  // more, for the share of the compute units that idle
constexpr double kWritten = 1.05;
constexpr double kWrittenShifted = 1.6;
constexpr double kWrittenInParts = 0.461;  // extra, times 64 / width, if tiles share a line
constexpr double kReduced = 1.52;
constexpr double kPacked = 2.26;
constexpr double kTransposed = 4.86;
// The relative extra cost of fetching a line: in a box that TMA zero-fills; and for each halving of
// its alignment below a cache line's, for K-major and for transposed operands.
constexpr double kZeroFill = 6.82;
constexpr double kStraddle = 0.844;
constexpr double kTransposedStraddle = 1.74;
// The share by which a call is slower if its tiles end inside a box, or its clusters share A:
constexpr double kOddWidth = 0.0132;
constexpr double kSharedA = 0.0352;
// When activities overlap, the fraction of the shorter ones' time that adds to the longest:
constexpr double kLoopOverlap = 0.00355;
constexpr double kStagedOverlap = 0.4;
constexpr double kTileOverlap = 0.00884;
constexpr double kCallOverlap = 0.139;

}  // namespace gemmsmith::costs
