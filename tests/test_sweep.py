"""The default kernels: all of them with --full, else enough to cover each of their features.

Their variants with custom epilogues and block scales are covered by their features too.
"""

import functools
import json

import pytest

import harness
import sweep
from gemmsmith.libraries import cache
from gemmsmith_codegen import emit
from gemmsmith_codegen.config import epilogues, hardware, names
from gemmsmith_codegen.plan import planner, rules
from sweep import GATED, PLAIN

FUSIONS = (
    cache.UNFUSED,
    *map(cache.Fusion, (PLAIN, GATED, None, GATED), (None, None, "blocks", "blocks")),
    cache.Fusion(None, "mx"),
    cache.Fusion(GATED, "mx"),
    *(cache.Fusion(weights=name) for name in names.WEIGHTS),
    cache.Fusion(GATED, weights="int4"),
)


def everyday_variant_features(family, kernel):
    """Few, since each fusion on each architecture is a library to build."""
    is_general = kernel["layout"] == "any"
    if kernel["formula"] and kernel["scales"]:
        return {is_general} if kernel["scales"] == "blocks" else set()
    if kernel["formula"]:  # it changes how B is loaded, but no main loop
        return {(kernel["op"], is_general), rules.family_of(kernel["pipeline"])}
    instruction = (family, kernel["dtype"] == "fp4") if kernel["scales"] == "mx" else None
    return {(kernel["op"], is_general), kernel["pipeline"], (instruction, is_general)}


def weight_features(family, kernel):
    """With --full, every kernel of each family. Its siblings have the same source."""
    body = rules.family_of(kernel["pipeline"]).body
    if kernel["formula"]:
        return {(body, kernel["layout"], harness.RUN.full and (family, kernel["op"]))}
    if harness.RUN.full or (family == "hopper" and harness.gpu() == "sm_90"):
        return {(family, kernel["name"])}
    traits = ("op", "layout", "memory_op", "group") if kernel["weights"] == "int4" else ()
    return {
        (kernel["dtype"], family == "hopper", kernel["scales"] and kernel["layout"]),
        (body, family if kernel["weights"] == "int4" else None),
        *((body, key, kernel[key]) for key in traits),
    }


def features(architecture, kernel):
    family = hardware.architecture(architecture).family
    size = names.DTYPES[kernel["dtype"]].size
    if harness.RUN.quick:
        return {family, kernel["pipeline"]}
    if kernel["weights"]:
        return weight_features(family, kernel)
    if kernel["formula"] or kernel["scales"]:
        fusion = kernel["formula"], kernel["scales"], kernel["pipeline"], kernel["narrow_axis"]
        if kernel["pipeline"] != "wgmma" and not harness.RUN.full:
            return everyday_variant_features(family, kernel)
        if kernel["scales"] == "mx":
            fusion += (family, kernel["dtype"] == "fp4")
        traits = ("op", "layout", "memory_op", "cluster") if harness.RUN.full else ("op",)
        tile = tuple(kernel["tile"]) if harness.RUN.full else None
        return {(*fusion, tile), *((*fusion, key, str(kernel[key])) for key in traits)}
    tile = tuple(kernel["tile"])
    is_odd = any(x.bit_count() > 1 for x in tile)
    if family != "hopper":  # AMD has too many to take each
        tile = min(tile[:2]) > 64
    return {
        (family, kernel["pipeline"], is_odd),
        (family, kernel["instruction"], kernel["dtype"]),
        (family, kernel["pipeline"], kernel["layout"], size),
        (family, kernel["pipeline"], kernel["op"], kernel["memory_op"]),
        (kernel["pipeline"], kernel["op"], kernel["layout"], tuple(kernel["cluster"])),
        (kernel["teams"], kernel["narrow_axis"], kernel["op"], size, tuple(kernel["cluster"])),
        (kernel["pipeline"], kernel["epilogue"], kernel["instruction"], tile),
    }


def fusion_of(kernel):
    """That of the library in which the kernel's calls find it."""
    formula = kernel["formula"] and epilogues.defined_by(kernel["formula"])
    scales = None if kernel["weights"] else kernel["scales"]
    return cache.Fusion(formula, scales, kernel["weights"])


def manifest_of(fusion):
    if harness.RUN.library:
        return json.loads((harness.RUN.library / emit.MANIFEST).read_text())
    everyday = harness.case_architectures() if any(fusion) else hardware.architecture_names()
    everyday = hardware.architecture_names() if fusion.weights and harness.RUN.full else everyday
    everyday = harness.MX if fusion.scales == "mx" else everyday
    return emit.describe(planner.libraries(fusion.request(harness.RUN.architectures or everyday)))


@functools.cache
def chosen(fusion):
    """Architecture -> (kernels to sweep, helpers)."""
    covered = set()
    result = {}
    for architecture, library in manifest_of(fusion)["architectures"].items():
        if architecture not in (harness.RUN.architectures or [architecture]):
            continue
        kernels = []
        wants_all = not any(fusion) and (harness.RUN.full or architecture == harness.gpu())
        for kernel in library["kernels"]:
            new = features(architecture, kernel) - covered
            is_own = harness.RUN.library or fusion_of(kernel) == fusion
            if wants_all or (is_own and new):
                kernels.append(kernel)
                covered |= new
        result[architecture] = (
            kernels,
            [name for name in library["helpers"] if "_with_" not in name],
        )
    return result


@functools.cache
def built_device(architecture, fusion):
    kernels, helpers = chosen(fusion)[architecture]
    device = harness.device(architecture)
    for own in dict.fromkeys(map(fusion_of, kernels)):
        device.fused(own).build([*helpers, *(x["name"] for x in kernels if fusion_of(x) == own)])
    return device.fused(fusion)


@pytest.mark.parametrize(
    ("architecture", "fusion", "kernel"),
    [
        pytest.param(architecture, fusion, kernel, id=f"{architecture}-{kernel['name']}")
        for fusion in (FUSIONS[:1] if harness.RUN.library or harness.RUN.quick else FUSIONS)
        for architecture, (kernels, _) in chosen(fusion).items()
        for kernel in kernels
    ],
)
def test_kernel(architecture, fusion, kernel):
    sweep.check_kernel(built_device(architecture, fusion), kernel)
