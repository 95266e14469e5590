"""Architectures as builds spell them."""

import pytest

from gemmsmith_codegen.config import hardware, targets
from gemmsmith_codegen.errors import ConfigError

RDNA3 = "gfx1100 gfx1101 gfx1102 gfx1103 gfx1150 gfx1151 gfx1152 gfx1153"


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("gfx90a;gfx942", "gfx90a gfx942"),
        (' "gfx942, gfx90a\tGFX942;;"\r\n', "gfx942 gfx90a"),
        ("gfx90a:xnack+;gfx90a:sramecc+:xnack-;sm_90a", "gfx90a sm_90"),
        ("amdgcn-amd-amdhsa--gfx950:xnack-", "gfx950"),
        ("gfx9-4-generic:xnack+", "gfx942 gfx950"),
        ("gfx1100,gfx11-generic", RDNA3),
        ("gfx12-generic", "gfx1200 gfx1201"),
        ("gfx12-5-generic", "gfx1250"),
        ("gfx94X-dcgpu;gfx950-dcgpu;gfx120X-all", "gfx942 gfx950 gfx1200 gfx1201"),
        ("gfx110X-dgpu", "gfx1100 gfx1101 gfx1102"),
        ("igpu-all", "gfx1103 gfx1150 gfx1151 gfx1152 gfx1153"),
        ("all", f"gfx908 gfx90a gfx942 gfx950 {RDNA3} gfx1200 gfx1201 gfx1250"),
    ],
)
def test_spellings(text, names):
    assert targets.resolve([text]) == (tuple(names.split()), ())


def test_chips_that_we_lack_are_skipped():
    found = targets.resolve(["gfx900;gfx906:xnack-;gfx942", "gfx10-3-generic gfx1250-strict"])
    assert found.names == ("gfx942",)
    assert "gfx900, gfx906, gfx10-3-generic, gfx1250-strict; skipped" in found.warnings[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gfx950;gfx924", "'gfx924': did you mean gfx942"),
        ("gfx950;gfx942-generic", "'gfx942-generic'"),
        ("gfx906", "'gfx906'"),
        ("gfx1250-strict", "HSA_DISABLE_GFX12_STRICT=1"),
        (" ;", "names no architecture"),
    ],
)
def test_a_typo_or_an_empty_result_is_an_error_only_if_given_directly(text, message):
    with pytest.raises(ConfigError, match=message):
        targets.resolve([text])
    inherited = targets.resolve([text], inherited=True)
    assert inherited.names == (("gfx950",) if "gfx950" in text else ())
    assert bool(inherited.warnings) == ("gfx" in text)


def test_integrated_gpus_have_their_own_bandwidth():
    for name in targets.resolve(["igpu-all"]).names:
        assert hardware.architecture(name).model.gigabytes_per_second <= 256
