# Finds the generator's Python and the kernel compilers. The compiler functions set `compiler`,
# `version`, `flags` and `suffix` in their caller.
include_guard(GLOBAL)
include("${CMAKE_CURRENT_LIST_DIR}/errata.cmake")

function(_gemmsmith_find_python root)
  find_program(GEMMSMITH_PYTHON NAMES python3 HINTS ENV VIRTUAL_ENV "${root}/.venv"
    PATH_SUFFIXES bin DOC "A Python with jinja2, pyyaml and msgspec" REQUIRED)
  execute_process(COMMAND "${GEMMSMITH_PYTHON}" -c "import jinja2, msgspec, yaml"
    RESULT_VARIABLE failed ERROR_QUIET)
  if(failed)
    message(FATAL_ERROR "The generator lacks its packages. Run: "
      "${GEMMSMITH_PYTHON} -m pip install jinja2 pyyaml msgspec")
  endif()
endfunction()

set(GEMMSMITH_HIP_COMPILER "$ENV{GEMMSMITH_HIP_COMPILER}" CACHE STRING
  "The clang for AMD kernels; by default the best that can compile for each target")

function(_gemmsmith_amd_compiler target)
  if(GEMMSMITH_HIP_COMPILER)
    unset(_gemmsmith_named)
    find_program(_gemmsmith_named "${GEMMSMITH_HIP_COMPILER}" NO_CACHE)
    if(NOT _gemmsmith_named)
      message(FATAL_ERROR "GEMMSMITH_HIP_COMPILER is ${GEMMSMITH_HIP_COMPILER}, which was not found.")
    endif()
    set(candidates "${_gemmsmith_named}")
  elseif(EXISTS "${_GEMMSMITH_CLANG_${target}}")
    set(candidates "${_GEMMSMITH_CLANG_${target}}")
  else()
    _gemmsmith_installed_clangs(candidates)
  endif()

  set(refusals "")
  foreach(candidate IN LISTS candidates)
    set(compiler "${candidate}")
    _gemmsmith_clang_version("${compiler}")
    _gemmsmith_amd_flags()
    _gemmsmith_try_clang()
    if(NOT refusal)
      if(NOT GEMMSMITH_HIP_COMPILER)
        set(_GEMMSMITH_CLANG_${target} "${compiler}" CACHE INTERNAL "")
      endif()
      set(suffix .hsaco)
      return(PROPAGATE compiler version flags suffix)
    endif()
    string(APPEND refusals "\n  ${compiler} ${refusal}")
  endforeach()
  unset(_GEMMSMITH_CLANG_${target} CACHE)
  # LLVM's first releases with all the builtins. ROCm's can have them earlier, so each was tried.
  set(oldest 20)
  if(target STREQUAL "gfx950")
    set(oldest 21)
  elseif(target MATCHES "^gfx125")
    set(oldest 22)
  endif()
  message(FATAL_ERROR "${target} needs clang ${oldest} or later, with lld. Run: apt install clang-22 "
    "lld-22 llvm-22, or set GEMMSMITH_HIP_COMPILER to such a clang.${refusals}")
endfunction()

# Best first: 23 and 22, whose main loops are checked, then later ones, then earlier ones. Among
# equals, ROCm's own comes first.
function(_gemmsmith_installed_clangs result)
  cmake_path(GET CMAKE_CURRENT_FUNCTION_LIST_DIR PARENT_PATH root)
  set(folders "")
  foreach(rocm IN ITEMS "$ENV{ROCM_PATH}" /opt/rocm)
    if(rocm)
      list(APPEND folders "${rocm}/bin" "${rocm}/llvm/bin" "${rocm}/lib/llvm/bin")
    endif()
  endforeach()
  cmake_path(CONVERT "$ENV{PATH}" TO_CMAKE_PATH_LIST path)
  list(APPEND folders "${root}/.toolchain/bin" ${path})
  list(FILTER folders INCLUDE REGEX "^/")  # never the working directory
  set(names amdclang++ clang++)
  foreach(major RANGE 20 30)
    list(APPEND names clang++-${major})
  endforeach()

  set(seen "")
  set(ranked "")
  foreach(name IN LISTS names)
    foreach(folder IN LISTS folders)
      if(NOT EXISTS "${folder}/${name}")
        continue()
      endif()
      file(REAL_PATH "${folder}/${name}" real)
      if("${real} ${name}" IN_LIST seen)  # a link to ccache is another compiler under each name
        continue()
      endif()
      list(APPEND seen "${real} ${name}")
      _gemmsmith_clang_version("${folder}/${name}")
      string(REGEX MATCH "^[0-9]+" major "${version}")
      if(major GREATER 23)
        math(EXPR rank "${major} - 22")
      elseif(major GREATER 21)
        math(EXPR rank "23 - ${major}")
      else()
        math(EXPR rank "1000 - ${major}")
      endif()
      list(LENGTH seen order)
      list(APPEND ranked "${rank} ${order} ${folder}/${name}")
    endforeach()
  endforeach()
  list(SORT ranked COMPARE NATURAL)
  list(TRANSFORM ranked REPLACE "^[0-9]+ [0-9]+ /" /)
  set(${result} "${ranked}" PARENT_SCOPE)
endfunction()

function(_gemmsmith_clang_version compiler)
  execute_process(COMMAND "${compiler}" --version OUTPUT_VARIABLE banner ERROR_QUIET)
  set(version 0 PARENT_SCOPE)
  if(banner MATCHES "clang version ([0-9.]+)")
    set(version ${CMAKE_MATCH_1} PARENT_SCOPE)
  endif()
endfunction()

# The next two functions read compiler, version and target from their caller.
function(_gemmsmith_amd_flags)
  # A frame of any size means scratch memory; compile_kernel.cmake acts on the warning.
  set(flags -x hip -std=c++20 -O3 --offload-arch=${target} --offload-device-only
    --no-gpu-bundle-output -nogpulib -nogpuinc -mcode-object-version=5 -fuse-cuid=none
    -Wframe-larger-than=0 -c)
  if(version VERSION_LESS 21)  # in place of [[clang::atomic]]
    list(APPEND flags -munsafe-fp-atomics)
  endif()
  # A 256x256 tile's accumulators fill the AGPRs exactly. They spill unless short live ranges are
  # allocated first, and clang 23 would begin by putting them in VGPRs (LLVM pull request 159493).
  if(target MATCHES "^gfx9")
    list(APPEND flags -mllvm -greedy-reverse-local-assignment)
    if(version VERSION_GREATER_EQUAL 22)
      list(APPEND flags -mllvm -amdgpu-mfma-vgpr-form=0)
    endif()
  endif()
  _gemmsmith_avoid_errata(${target})
  return(PROPAGATE flags)
endfunction()

# Compiles and links the builtin layer. Sets `refusal` to the reason why that cannot be done.
function(_gemmsmith_try_clang)
  cmake_path(GET CMAKE_CURRENT_FUNCTION_LIST_DIR PARENT_PATH root)
  set(refusal "")
  if(NOT version)
    set(refusal "is not a clang that runs")
  elseif(version VERSION_LESS 20 OR (target MATCHES "^gfx125" AND version VERSION_LESS 22))
    # Clang 21 compiles gfx1250's builtin layer, but has none of its matrix instructions.
    set(refusal "is clang ${version}")
  else()
    execute_process(
      COMMAND "${compiler}" ${flags} -DGS_WAVE_SIZE=64 -DGS_BUFFER_FLAGS=0 "-I${root}/kernels"
              "${root}/kernels/gemmsmith/base.hpp" -o /dev/null
      RESULT_VARIABLE failed OUTPUT_QUIET ERROR_VARIABLE log)
    if(failed)
      string(REGEX MATCH "(error:|Unknown)[^\n]*" cause "${log}")
      set(refusal "is clang ${version}, and says: ${cause}")
    endif()
  endif()
  return(PROPAGATE refusal)
endfunction()

function(_gemmsmith_nvidia_compiler target)
  find_program(GEMMSMITH_NVCC nvcc HINTS ENV CUDA_HOME PATHS /usr/local/cuda PATH_SUFFIXES bin)
  if(NOT GEMMSMITH_NVCC)
    message(FATAL_ERROR "${target} needs nvcc. Install the CUDA toolkit, or set CUDA_HOME.")
  endif()
  execute_process(COMMAND "${GEMMSMITH_NVCC}" --version OUTPUT_VARIABLE banner)
  string(REGEX MATCH ", V([0-9.]+)" _ "${banner}")
  string(REPLACE sm_ compute_ virtual ${target})
  set(compiler "${GEMMSMITH_NVCC}")
  set(version "${CMAKE_MATCH_1}")
  # CUDA 13.0 has no C++23, and refuses GCC 16, which for a cubin only preprocesses.
  set(flags -x cu -std=c++20 -O3 -cubin -gencode=arch=${virtual},code=${target}
    -allow-unsupported-compiler)
  set(suffix .cubin)
  return(PROPAGATE compiler version flags suffix)
endfunction()
