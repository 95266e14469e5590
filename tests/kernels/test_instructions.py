"""What a config can ask for and no default uses: compiled for real, and swept on the simulator."""

import functools

import pytest
import yaml

import harness
import sweep
from gemmsmith.libraries import build
from gemmsmith_codegen import emit
from gemmsmith_codegen.config import hardware, names
from gemmsmith_codegen.plan import planner

pytestmark = pytest.mark.slow

# Together they have the whole catalogue, in both encodings of fp8.
ARCHITECTURES = ("gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201", "gfx1250", "sm_90", "gfx908")
PIPELINES = {
    "gfx950": [
        {"tile": [96, 64, 64], "layouts": ["crr"], "pipeline": "ring", "stages": 3},
        {"tile": [64, 128, 32], "layouts": ["crr"], "instruction": "mfma_32x32x16"},
        {"tile": [64, 64, 64], "waves": [2, 4], "pipeline": "pingpong", "stages": 3},
    ],
    "gfx1250": [{"tile": [64, 64, 64], "waves": [2, 4], "pipeline": "pingpong"}],
    "sm_90": [
        {"tile": [64, 64, 64], "instruction": "mma_16x16x16", "pipeline": "ring"},
        {"tile": [64, 64, 64], "waves": [2, 4], "pipeline": "lockstep"},
        {"tile": [32, 32, 16], "dtypes": ["f32"], "pipeline": "ring"},
    ],
}


@functools.cache
def entries():
    """By architecture. An instruction that several have goes to the first of them."""

    def key(architecture, instruction, dtype):
        return instruction, dtype.name, dtype.is_fp8 and architecture.fp8

    libraries = planner.libraries(planner.Request(ARCHITECTURES))
    kernels = (each.kernel for library in libraries for each in library.plans)
    used = {key(kernel.architecture, kernel.instruction, kernel.dtype) for kernel in kernels}
    found = {
        name: [{"dtypes": ["f16"], **entry} for entry in PIPELINES.get(name, ())]
        for name in ARCHITECTURES
    }
    for architecture in map(hardware.architecture, ARCHITECTURES):
        for dtype in names.DTYPES.values():
            for instruction in hardware.instructions_for(architecture, dtype):
                if key(architecture, instruction, dtype) not in used:
                    used.add(key(architecture, instruction, dtype))
                    tile = [64, 64, 128 // dtype.size]
                    entry = {"dtypes": [dtype.name], "tile": tile, "instruction": instruction.name}
                    found[architecture.name].append(entry)
    return {name: listed for name, listed in found.items() if listed}


def test_architectures_hold_the_whole_catalogue():
    features = {each for name in ARCHITECTURES for each in hardware.architecture(name).features}
    assert {each.feature for each in hardware.catalogue().instructions} <= features


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """Shared, so that the simulator is compiled once."""
    return tmp_path_factory.mktemp("cmake")


@pytest.mark.parametrize(
    "architecture", [pytest.param(name, marks=harness.needs(name)) for name in entries()]
)
def test_unused_instructions(architecture, tmp_path, work):
    config = tmp_path / "unused.yaml"
    config.write_text(yaml.safe_dump({"kernels": entries()[architecture]}))
    described = emit.describe(planner.libraries(planner.Request((architecture,), config)))
    library = described["architectures"][architecture]
    kernels = [kernel for kernel in library["kernels"] if kernel["source"] == config.name]
    assert len(kernels) == len(entries()[architecture]), library["pruned"]

    only = frozenset([*library["helpers"], *(kernel["name"] for kernel in kernels)])
    emit.generate(planner.Request((architecture,), config, only=only), tmp_path)
    build.compile_folder(
        tmp_path, simulator=architecture != harness.gpu(), runtime=False, work=work
    )
    for kernel in kernels:
        sweep.check_kernel(harness.device(architecture, tmp_path), kernel)
