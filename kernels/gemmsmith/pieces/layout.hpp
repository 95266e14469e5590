// Emulated f32: a value is exactly the sum of three bf16 pieces. Of the nine products of two
// values' pieces, six matter; the others are below half of f32's last bit.
#pragma once

namespace gemmsmith {

// A row holds a K tile of each piece in turn, in the order in which wgmma first needs them.
enum Piece : unsigned char { kMiddle, kHigh, kLow, kPieces };
constexpr int kPieceDepth = 64;  // of that K tile
constexpr int kPieceProducts = 6;

// Pieces are this much larger than their value, so that a result near f32's smallest loses no more
// to underflow than it does natively.
constexpr float kPieceScale = 0x1p5F;
constexpr float kProductScale = 1 / (kPieceScale * kPieceScale);  // undoes that
// Below this range a low piece would be subnormal, and above it a K tile's sum could overflow.
constexpr float kMinSplit = 0x1p-108F, kMaxSplit = 0x1p54F;

// The splitter raises a flag if it meets a value outside the range, or an infinity or a NaN. An
// emulated product and a native one are both launched, and the flag says which of them runs.
struct Guard {
  unsigned long long* flag;  // null in all other calls
  unsigned long long runs_on;
};

}  // namespace gemmsmith
