// Says why no kernel of a library serves a call, and which command builds one that does.
#pragma once

#include "api/call.hpp"
#include "error.hpp"

namespace gemmsmith {

// The options to add to the library's build command. Filters accumulate, but adding the first of a
// kind would drop other kernels.
inline std::string missing_options(const Library& library, const Call& call) {
  const std::string own = std::string(" ") + library.table().options;
  const auto has = [&](const char* option) { return own.find(option) != std::string::npos; };
  const bool grouped = call.grouping != Grouping::batch;
  const auto [a, b] = call.elements;
  std::string options;
  if (library.gemms(grouped, a, b).empty()) {
    if (has(" --dtype")) options += std::string(" --dtype ") + name_of(a);
    if (has(" --dtype") && a != b) options += std::string("_") + name_of(b);
    if (has(" --op")) options += grouped ? " --op grouped" : " --op gemm";
    if (has(" --config") && !has(" --with-defaults")) options += " --with-defaults";
  }
  if (call.scaling != Scaling::none)
    options += call.scaling == Scaling::mx ? " --scales mx" : " --scales blocks";
  if (call.atomic) options += " --atomic";
  if (has(" --shapes")) options += ", with this problem in the shape file";
  return options;
}

[[noreturn]] inline void fail_unserved(const Library& library, const Call& call,
                                       bool has_workspace) {
  require(call.kernel.empty(), "the kernel ", call.kernel,
          " is not in this library, or cannot serve this call");
  require(has_workspace || call.split_k <= 1, "split_k needs a workspace");
  require(has_workspace || call.gated_parts() == 1, "this gated call needs a workspace");
  const char* const scales[] = {"", " with block scales", " with MX scales"};
  fail(GEMMSMITH_NOT_BUILT, "the ", library.table().architecture, " library has no ",
       call.atomic ? "atomic " : "", call.grouping != Grouping::batch ? "grouped " : "",
       "kernel for ", name_of(call.elements[kA]), " x ", name_of(call.elements[kB]),
       scales[static_cast<int>(call.scaling)], ". Run: ", library.build_command(),
       missing_options(library, call));
}

}  // namespace gemmsmith
