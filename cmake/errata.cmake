# The compiler flags that work around AMD errata; inspection/errata.py has the rule for each.
include_guard(GLOBAL)

# Appends to `flags` in the caller.
function(_gemmsmith_avoid_errata target)
  if(target MATCHES "^gfx(11|125|12-5)")  # dual-issue-*, wmma-result
    list(APPEND flags -mllvm -amdgpu-enable-vopd=0)
  endif()
  if(target MATCHES "^gfx1[12]")  # half-register-or
    list(APPEND flags -Xclang -target-feature -Xclang -real-true16)
  endif()
  if(target MATCHES "^gfx(95|9-4)")  # packed-f32
    list(APPEND flags -Xclang -target-feature -Xclang -packed-fp32-ops)
  endif()
  set(flags ${flags} PARENT_SCOPE)
endfunction()
