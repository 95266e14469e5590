// What one lane holds of A or B for a step along K: whole chunks, which feed whole instructions.
#pragma once

#include "gemmsmith/base.hpp"

namespace gemmsmith {

template <class Input>
struct Fragment {
  static constexpr int kReads = max(sizeof(typename Input::Operand) / kChunkBytes, 1);
  static constexpr int kParts = max(kChunkBytes / sizeof(typename Input::Operand), 1);
  typename Input::Operand parts[kParts];
};

}  // namespace gemmsmith
