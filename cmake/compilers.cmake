# Finds the generator's Python and the kernel compilers. The compiler functions set `compiler`,
# `flags` and `suffix` in their caller.
include_guard(GLOBAL)

function(_gemmsmith_find_python root)
  find_program(GEMMSMITH_PYTHON NAMES python3 HINTS "$ENV{VIRTUAL_ENV}/bin" "${root}/.venv/bin"
    DOC "A Python with jinja2, pyyaml and msgspec" REQUIRED)
  execute_process(COMMAND "${GEMMSMITH_PYTHON}" -c "import jinja2, msgspec, yaml"
    RESULT_VARIABLE failed ERROR_QUIET)
  if(failed)
    message(FATAL_ERROR "The generator lacks its packages. Run: "
      "${GEMMSMITH_PYTHON} -m pip install jinja2 pyyaml msgspec")
  endif()
endfunction()

set(GEMMSMITH_HIP_COMPILER "$ENV{GEMMSMITH_HIP_COMPILER}" CACHE FILEPATH
  "The clang for AMD kernels; by default the first that can compile for each target")

function(_gemmsmith_amd_compiler target)
  # A frame of any size means scratch memory, which no kernel may use.
  set(flags -x hip -std=c++20 -O3 --offload-arch=${target} --offload-device-only
    --no-gpu-bundle-output -nogpulib -nogpuinc -mcode-object-version=5 -fuse-cuid=none
    -Wframe-larger-than=0 -Werror=frame-larger-than -c)
  if(GEMMSMITH_HIP_COMPILER)
    set(compiler "${GEMMSMITH_HIP_COMPILER}")
  else()
    _gemmsmith_first_capable_clang()
  endif()
  set(compiler "${compiler}" PARENT_SCOPE)
  set(flags ${flags} PARENT_SCOPE)
  set(suffix .hsaco PARENT_SCOPE)
endfunction()

# ROCm's own compiler comes first, if it knows the target and the builtins that kernels use.
function(_gemmsmith_first_capable_clang)
  cmake_path(GET CMAKE_CURRENT_FUNCTION_LIST_DIR PARENT_PATH root)
  foreach(name IN ITEMS amdclang++ clang++-22 clang++-23 clang++)
    if(_GEMMSMITH_CLANG_${target})
      break()
    endif()
    unset(found)
    find_program(found ${name} NO_CACHE
      HINTS "$ENV{ROCM_PATH}/bin" /opt/rocm/bin "${root}/.toolchain/bin")
    if(found)
      execute_process(
        COMMAND "${found}" ${flags} -fsyntax-only -Werror=unknown-attributes -DGS_WAVE_SIZE=64
                -DGS_BUFFER_FLAGS=0 "-I${root}/kernels" "${root}/kernels/gemmsmith/base.hpp"
        RESULT_VARIABLE failed OUTPUT_QUIET ERROR_QUIET)
      if(NOT failed)
        set(_GEMMSMITH_CLANG_${target} "${found}" CACHE INTERNAL "")
      endif()
    endif()
  endforeach()
  if(NOT _GEMMSMITH_CLANG_${target})
    message(FATAL_ERROR "No compiler for ${target} was found. Run: apt install clang-22 lld-22 "
      "llvm-22, or set GEMMSMITH_HIP_COMPILER to a clang of version 22 or later.")
  endif()
  set(compiler "${_GEMMSMITH_CLANG_${target}}" PARENT_SCOPE)
endfunction()

function(_gemmsmith_nvidia_compiler target)
  find_program(GEMMSMITH_NVCC nvcc HINTS "$ENV{CUDA_HOME}/bin" PATHS /usr/local/cuda/bin)
  if(NOT GEMMSMITH_NVCC)
    message(FATAL_ERROR "${target} needs nvcc. Install the CUDA toolkit, or set CUDA_HOME.")
  endif()
  string(REPLACE sm_ compute_ virtual ${target})
  set(compiler "${GEMMSMITH_NVCC}" PARENT_SCOPE)
  set(flags -x cu -std=c++20 -O3 -cubin -gencode=arch=${virtual},code=${target} PARENT_SCOPE)
  set(suffix .cubin PARENT_SCOPE)
endfunction()
