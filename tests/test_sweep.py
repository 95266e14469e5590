"""The default kernels: all of them with --full, else enough to cover each of their features."""

import functools
import json

import pytest

import harness
import sweep
from gemmsmith.generator import hardware, names, plan, render


def features(architecture, kernel):
    family = hardware.architecture(architecture).family
    size = names.DTYPES[kernel["dtype"]].size
    return {
        (family, kernel["instruction"], kernel["dtype"]),
        (family, kernel["pipeline"], kernel["layout"], size),
        (family, kernel["pipeline"], kernel["op"], kernel["memory_op"]),
        (kernel["pipeline"], kernel["op"], kernel["layout"], tuple(kernel["cluster"])),
        (kernel["pipeline"], kernel["epilogue"], kernel["instruction"], tuple(kernel["tile"])),
    }


@functools.cache
def chosen():
    """Architecture -> (kernels to sweep, helpers)."""
    if harness.RUN.library:
        manifest = json.loads((harness.RUN.library / render.MANIFEST).read_text())
    else:
        wanted = harness.RUN.architectures or hardware.architecture_names()
        manifest = render.describe(plan.libraries(plan.Request(wanted, atomic=True)))
    covered = set()
    result = {}
    for architecture, library in manifest["architectures"].items():
        if architecture not in (harness.RUN.architectures or [architecture]):
            continue
        kernels = []
        for kernel in library["kernels"]:
            new = features(architecture, kernel) - covered
            if new or harness.RUN.full or architecture == harness.gpu():
                kernels.append(kernel)
                covered |= new
        result[architecture] = kernels, library["helpers"]
    return result


@functools.cache
def built_device(architecture):
    kernels, helpers = chosen()[architecture]
    device = harness.device(architecture)
    device.build([*helpers, *(kernel["name"] for kernel in kernels)])
    return device


@pytest.mark.parametrize(
    ("architecture", "kernel"),
    [
        pytest.param(architecture, kernel, id=f"{architecture}-{kernel['name']}")
        for architecture, (kernels, _) in chosen().items()
        for kernel in kernels
    ],
)
def test_kernel(architecture, kernel):
    sweep.check_kernel(built_device(architecture), kernel)
