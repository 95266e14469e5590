// Says why no kernel of a library serves a call, and which command builds one that does.
#pragma once

#include "api/signature.hpp"
#include "error.hpp"
#include "library/library.hpp"

namespace gemmsmith {

// The options to add to the library's build command. Filters accumulate, but adding the first of a
// kind would drop other kernels.
inline std::string missing_options(const Library& library, const Signature& call) {
  const std::string own = std::string(" ") + library.table().options;
  const auto has = [&](const char* option) { return own.contains(option); };
  const bool grouped = call.grouping != Grouping::batch;
  const Type a = call.inputs[kA].type;
  const Type b = call.inputs[kB].type;
  std::string options;
  if (library.gemms(grouped, a, b).empty()) {
    if (has(" --dtype")) options += std::string(" --dtype ") + row_of(a).name;
    if (has(" --dtype") && a != b) options += std::string("_") + row_of(b).name;
    if (has(" --op")) options += grouped ? " --op grouped" : " --op gemm";
    if (has(" --config") && !has(" --with-defaults")) options += " --with-defaults";
  }
  if (call.scaling != Scaling::none)
    options += call.scaling == Scaling::mx ? " --scales mx" : " --scales blocks";
  if (call.weights != Weights::none) options += std::string(" --weights ") + name_of(call.weights);
  if (call.atomic) options += " --atomic";
  if (has(" --shapes")) options += ", with this problem in the shape file";
  return options;
}

[[noreturn]] inline void fail_unserved(const Library& library, const Signature& call) {
  if (call.kernel != nullptr) {
    fail(GEMMSMITH_INVALID_ARGUMENT, "the kernel ", call.kernel->name, " cannot serve this call");
  }
  require(call.has_workspace || (call.split_k <= 1 && !call.stream_k), "split_k needs a workspace");
  require(call.has_workspace || call.gated_parts() == 1, "this gated call needs a workspace");
  require(!call.is_indexed ||
              round_up(call.k * size_of(call.inputs[kA].type), 128) < (i64{1} << 34) / call.m,
          "the rows that are given by index must take under 16 GiB");
  require(!call.batch_invariant || call.m * call.k < i64{1} << 32,
          "a batch-invariant call of this size needs the rows of a to start on 16 bytes");
  const char* const scales[] = {"", " with block scales", " with MX scales"};
  fail(GEMMSMITH_NOT_BUILT, "the ", library.table().architecture, " library has no ",
       call.atomic ? "atomic " : "", call.grouping != Grouping::batch ? "grouped " : "",
       "kernel for ", row_of(call.inputs[kA].type).name, " x ",
       call.weights == Weights::none ? row_of(call.inputs[kB].type).name : name_of(call.weights),
       scales[static_cast<int>(call.scaling)], ". Run: ", library.build_command(),
       missing_options(library, call));
}

}  // namespace gemmsmith
