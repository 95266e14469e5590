"""Compares backends/hip_runtime.hpp with AMD's own declarations.

Functions and the structures of HIP 5 come from Debian's headers, which ./dev unpacks. What is newer
comes from AMD's Python bindings, which were compiled against today's headers.
"""

import ctypes
import re
from pathlib import Path

import pytest

import builds
from harness import ROOT

OURS = (ROOT / "runtime/backends/hip_runtime.hpp").read_text()
HEADERS = ROOT / ".venv/hip/usr/include"
CONSTANTS = {
    "kMultiprocessorCount": "hipDeviceAttribute_t.hipDeviceAttributeMultiprocessorCount",
    "kNumberOfXccs": "hipDeviceAttribute_t.hipDeviceAttributeNumberOfXccs",
    "kSharedSizeBytes": "hipFunction_attribute.HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES",
    "kNumRegs": "hipFunction_attribute.HIP_FUNC_ATTRIBUTE_NUM_REGS",
    "kMemcpyDefault": "hipMemcpyKind.hipMemcpyDefault",
    "kMallocFinegrained": "hipDeviceMallocFinegrained",
}
PROPERTIES = {"name": "name", "target": "gcnArchName"}
POINTER = {
    "host_pointer": "hostPointer",
    "is_managed": "isManaged",
    "allocation_flags": "allocationFlags",
}
WITH_HEADERS = """
#define __HIP_PLATFORM_AMD__
#define __HIP_DISABLE_CPP_FUNCTIONS__  // overloads
#include <hip/hip_runtime_api.h>
#if HIP_VERSION_MAJOR >= 6
#undef hipGetDeviceProperties
#include <hip/hip_deprecated.h>
extern "C" hipError_t hipGetDeviceProperties(hipDeviceProp_tR0000*, int);
#else
using hipDeviceProp_tR0000 = hipDeviceProp_t;
#endif

// We write a handle as void* and an enumeration as int. Anything else must agree, const aside.
template <class Ours, class Theirs>
constexpr bool alike() {
  if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
    return alike<std::remove_cv_t<std::remove_pointer_t<Ours>>,
                 std::remove_cv_t<std::remove_pointer_t<Theirs>>>();
  } else if constexpr (std::is_enum_v<Theirs>) {
    return std::is_same_v<Ours, int> && sizeof(Theirs) == sizeof(int);
  } else if constexpr (std::is_class_v<Ours>) {
    return sizeof(Ours) == sizeof(Theirs);
  } else {
    return std::is_same_v<Ours, Theirs> || (std::is_void_v<Ours> && std::is_class_v<Theirs>);
  }
}
template <class Result, class... Ours, class Returned, class... Theirs>
constexpr bool matches(gemmsmith::Symbol<Result(Ours...)>, Returned (*)(Theirs...)) {
  return alike<Result, Returned>() && (alike<Ours, Theirs>() && ...);
}
"""


def check(folder, claims, preamble=""):
    """Has the compiler check each claim."""
    lines = ['#include "backends/hip_runtime.hpp"', preamble, "using namespace gemmsmith::hip;"]
    source = folder / "claims.cpp"
    source.write_text("\n".join([*lines, *(f"static_assert({claim});" for claim in claims)]))
    folders = (HEADERS, ROOT / "runtime", ROOT / "runtime/include")
    builds.run("c++", "-std=c++23", "-fsyntax-only", *(f"-I{each}" for each in folders), source)


def offset(structure, field):
    """The first byte that changes what AMD's bindings read as this field."""

    def read(marked):
        memory = (ctypes.c_char * (size + 1))()
        memory[marked] = b"x"
        value = getattr(structure.fromObj(ctypes.addressof(memory)), field)
        return value if isinstance(value, str | bytes) else int(value or 0)

    size = structure().c_sizeof()
    return next(at for at in range(size) if read(at) != read(size))


@pytest.mark.skipif(not HEADERS.exists(), reason="needs the headers that ./dev test unpacks")
def test_against_debians_headers(tmp_path):
    symbols = dict(re.findall(r'(k\w+)\{\s*"(hip\w+)"\}', OURS))
    assert len(symbols) == OURS.count("constexpr Symbol<")
    del symbols["kGetPropertiesR0600"]
    claims = [f"matches({ours}, &{theirs})" for ours, theirs in symbols.items()]
    for mine, other, fields in (
        ("PropertiesR0000", "hipDeviceProp_tR0000", PROPERTIES),
        ("PointerAttributes", "hipPointerAttribute_t", POINTER),
    ):
        claims += (f"offsetof({mine}, {a}) == offsetof({other}, {b})" for a, b in fields.items())
    older = {name: theirs for name, theirs in CONSTANTS.items() if name != "kNumberOfXccs"}
    claims += (f"{name} == {theirs.rpartition('.')[2]}" for name, theirs in older.items())
    check(tmp_path, claims, WITH_HEADERS)


def test_against_amds_bindings(tmp_path):
    hip = pytest.importorskip("rocm.bindings.hip")
    assert set(CONSTANTS) == set(re.findall(r"constexpr (?:int|unsigned) (\w+)", OURS))
    claims = [f"{name} == {int(eval(theirs, vars(hip)))}" for name, theirs in CONSTANTS.items()]
    for mine, other, fields in (
        ("PropertiesR0600", hip.hipDeviceProp_t, PROPERTIES),
        ("PointerAttributes", hip.hipPointerAttribute_t, POINTER),
    ):
        claims.append(f"sizeof({mine}) == {other().c_sizeof()}")
        claims += (f"offsetof({mine}, {a}) == {offset(other, b)}" for a, b in fields.items())
    # The function that fills that structure.
    source = Path(hip.__file__).with_name("cyhip.pyx").read_text()
    (symbol,) = re.findall(r'"(hipGetDeviceProperties\w+)"', source)
    check(tmp_path, [*claims, f'std::string_view(kGetPropertiesR0600.name) == "{symbol}"'])
