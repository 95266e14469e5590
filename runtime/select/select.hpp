// Selection: a pure function of the library and the call's signature.
#pragma once

#include "library/library.hpp"
#include "select/plan.hpp"

namespace gemmsmith {

// Whether the kernel reads A or B where it is. Otherwise that must first be packed.
bool loads_in_place(const Signature& call, const Kernel& kernel, Operand operand);

// Throws if the library has no kernel for the call. The call must write something.
Plan best_plan(const Library& library, const Signature& call);

// One plan for each kernel that can serve the call, best first.
std::vector<Plan> ranked_plans(const Library& library, const Signature& call);

// What runs in place of an emulated call whose values cannot be split.
Call fallback_of(Call call);

}  // namespace gemmsmith
