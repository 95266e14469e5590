// The constants of the cost model. They were fitted to times on an H100, as benchmarks/dispatch.py
// gives them, and AMD GPUs borrow them. They rank kernels well; none is a measurement on its own.
#pragma once

namespace gemmsmith::costs {

// In cycles:
constexpr double kLaunch = 2000;
constexpr double kAloneLaunch = 999;  // more for a block that must wait for its predecessor's room
constexpr double kClusterLaunch = 568;
constexpr double kLoadLatency = 2020;
constexpr double kStagedLatency = 1240;
constexpr double kLeastKTile = 216;  // one warp issues its copies, and four wgmmas run in a chain
constexpr double kEngineTile = 1060;
constexpr double kProducerTile = 1810;  // to find the next tile
constexpr double kStagedTile = 1010;
constexpr double kWaveTile = 45.5;  // that each wave takes of its compute unit
constexpr double kReduceLaunch = 3360;
constexpr double kReduceTile = 516;
constexpr double kPerPartial = 69.8;
constexpr double kPackLaunch = 3300;
// For each sum that a lane stores:
constexpr double kBoxSum = 10.4;
constexpr double kShiftedSum = 21.1;
constexpr double kPartialSum = 2.19;
constexpr double kStagedSum = 7.62;
constexpr double kFusedSum = 23.5;    // more with any term
constexpr double kActivatedSum = 43;  // and with an activation
// As multiples of the table's cycles for a K tile:
constexpr double kEngineMatrix = 0.863;
constexpr double kPromotedMatrix = 0.953;  // fp8, whose sums are added again
constexpr double kStagedMatrix = 1.25;
constexpr double kScalarMatrix = 1.22;  // f32
constexpr double kAloneIssue = 1.6;     // of a busy wave that has its SIMD to itself
// For each gathered element, in cycles of a compute unit:
constexpr double kGatherIssue = 0.0502;
constexpr double kGatherAlongK = 0.0338;
constexpr double kGatherAcrossK = 0.0125;
// In cycles for 128 bytes on one compute unit:
constexpr double kOperandRead = 1.2;      // by wgmma, from shared memory
constexpr double kBusyCacheRead = 0.362;  // from the L2, when all compute units read
constexpr double kArrival = 1.43;         // from any block of the cluster
constexpr double kFetch = 0.064;          // by this block
constexpr double kStagedRead = 2.2;
constexpr double kBoxStore = 0.431;
constexpr double kShiftedStore = 4.78;
constexpr double kPartialStore = 0.812;
constexpr double kStagedStore = 6.59;
constexpr double kLastStore = 0.262;  // more for the last tile, which nothing overlaps
// At the power limit, time follows energy. In cycles:
constexpr double kMatrixEnergy = 0.184;   // for each cycle of the tensor cores
constexpr double kOperandEnergy = 0.973;  // for 128 bytes
constexpr double kCacheEnergy = 0.588;
constexpr double kMemoryEnergy = 0.0265;  // for each cycle of the memory
// As multiples of the time that the bytes take at the memory's peak rate:
constexpr double kRead = 0.95;
constexpr double kUneven = 0.051;  // more, for the share of the compute units that idle
constexpr double kWritten = 1.05;
constexpr double kWrittenShifted = 1.43;
constexpr double kWrittenInParts = 0.514;  // more, over the lines in a row, if tiles share one
constexpr double kReduced = 1.59;
constexpr double kPacked = 2.05;
constexpr double kTransposed = 3.51;
// What a line adds to its own cost of fetching: in a box that the copy engine fills up with zeros;
// and, along K or not, for each halving of its alignment below a cache line's.
constexpr double kZeroFill = 8.77;
constexpr double kStraddle = 1.44;
constexpr double kTransposedStraddle = 2.07;
// The share of their time that the quicker ones add, of things that run side by side:
constexpr double kLoopOverlap = 0.0409;
constexpr double kStagedOverlap = 0.4;
constexpr double kTileOverlap = 0.0526;
constexpr double kCallOverlap = 0.166;

}  // namespace gemmsmith::costs
