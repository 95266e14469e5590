// Quantised weights in the C API: their opaque description, and the launch that arranges them.
#pragma once

#include "gemmsmith/arguments.hpp"
#include "gemmsmith/gemmsmith.h"

namespace gemmsmith {

gemmsmith_matrix prepared_matrix(gemmsmith_format format, i64 count, i64 n, i64 k, i64 group);
// Throws unless `prepared_matrix` made it.
WeightLayout layout_of(const gemmsmith_matrix& b);

void arrange(gemmsmith_device& device, const gemmsmith_weights& weights, const gemmsmith_matrix& b,
             bool restores, void* stream);

}  // namespace gemmsmith
