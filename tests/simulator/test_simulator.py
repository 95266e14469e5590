"""The simulator must catch faults that are planted in copies of generated kernels."""

import re

import pytest

import harness
import planting
from gemmsmith.inspection import banks

pytestmark = harness.needs("gfx950", "gfx1250")

SINGLE = "gfx950", {"pipeline": "single"}
RING = "gfx950", {"pipeline": "ring", "stages": 3}
PINGPONG = "gfx950", {"pipeline": "pingpong", "waves": [2, 4], "stages": 2}
TENSOR_RING = "gfx1250", RING[1]
IN_FLIGHT = "read of LDS with a copy still in flight"

# The kernel, a pattern in its source, what replaces the first match, and the report to expect.
FAULTS = {
    "no barrier before reads": (SINGLE, r"barrier\(\);", "", "unwritten LDS|LDS race"),
    "no barrier before writes": (SINGLE, r"(}\s+)barrier\(\);", r"\1", "LDS race"),
    "no barrier after half a word": (
        SINGLE,
        r"dependent_launch_wait\(\);",
        r"if ((thread_id() | 64) == 64) lds_store<u16>(lds + thread_id() / 32, 1);"
        r"if (thread_id() == 64) lds_load<u32>(lds); barrier();",
        "wave 1 reads what wave 0 wrote",
    ),
    "prefetch overrun": (
        SINGLE,
        r"dependent_launch_wait\(\);",
        "prefetch_bytes(arguments.problem.operands[kA].data, 48 * 5 * 64 * 2 + 16);",
        "global read out of bounds",
    ),
    "global overrun": (SINGLE, "work.rows,", "work.rows + 1,", "global read out of bounds"),
    "LDS overrun": (SINGLE, "allocate_lds<", "allocate_lds<-16 + ", "LDS access out of bounds"),
    "unwritten LDS": (SINGLE, r"a\.store\(a0\);", "", "read of unwritten LDS"),
    "waves diverge": (
        SINGLE,
        r"(acc\);\s+barrier\(\);)",
        r"\1 if (wave_id() == 0) barrier();",
        "divergent barrier",
    ),
    "lanes diverge": (
        SINGLE,
        r"barrier\(\);",
        r"if (lane_id() < 9) \g<0>\n\g<0>",
        "divergent lanes",
    ),
    "no wait for copies": (RING, r"wait_for_copies<8>\(\);", "", IN_FLIGHT),
    "one copy too many pending": (RING, "wait_for_copies<4>", "wait_for_copies<5>", IN_FLIGHT),
    "one box too many pending": (TENSOR_RING, "copies<2>", "copies<3>", IN_FLIGHT),
    "copies outlive the loop": (RING, r"wait_for_copies<0>\(\);", "", "still in flight"),
    "wait after the arrival": (
        TENSOR_RING,
        r"(wait_for_copies<2>\(\);)\s+(barrier_arrive\(\);)",
        r"\2 \1",
        "LDS race|still in flight",
    ),
    "half a barrier": (TENSOR_RING, r"barrier_wait\(\);", "", "unwritten LDS|still in flight"),
    "waves stay out of step": (PINGPONG, r"if \(!behind\) change_places\(\);", "", "race|diverg"),
}

# Mistakes in passing shares from block to block, as above.
SHARING_FAULTS = {
    "no release fence": (r"(?m)^ +release_fence\(\);", "", "global race"),
    "no acquire fence": (r"(?m)^ +acquire_fence\(\);", "", "global race"),
    "fence after the flag": (r"(release_fence\(\);)([^}]*?kCountMask\);)", r"\2 \1", "global race"),
    "waits for the others": (
        r"if \(uniform\(shuffle\(earlier",
        r"while (thread_ == 0 && (atomic_load(counter()) & kCountMask) % share_.count) {}\n\g<0>",
        "may not be resident",
    ),
}


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    """Gives a simulator whose one kernel has been edited, and that kernel."""
    planter = planting.Planter(tmp_path_factory)

    def planted(which, pattern="^", replacement="", in_headers=False):
        architecture, entry = which
        source = planter.generate(architecture, {"dtypes": ["f16"], "tile": [64, 64, 64], **entry})
        source = planting.with_headers(source) if in_headers else source
        edited, count = re.subn(pattern, replacement, source, count=1)
        assert count == 1
        return planter.simulator(edited), planter.kernel

    return planted


def check(simulator, kernel, split_k=1):
    operands = harness.operands(simulator, 48, 64, 5 * 64)
    harness.check(simulator, *operands, kernel=kernel.name, split_k=split_k)


@pytest.mark.parametrize("which", [SINGLE, RING, PINGPONG, TENSOR_RING], ids=str)
def test_kernels_pass_as_generated(plant, which):
    simulator, kernel = plant(which)
    check(simulator, kernel)
    assert banks.conflicts_in_k_tile(simulator, kernel) == 0


@pytest.mark.parametrize("fault", FAULTS)
def test_fault_is_reported(plant, fault):
    *edit, report = FAULTS[fault]
    simulator, kernel = plant(*edit)
    with pytest.raises(RuntimeError, match=report):
        check(simulator, kernel)


@pytest.mark.parametrize("fault", SHARING_FAULTS)
def test_fault_between_blocks_is_reported(plant, fault):
    *edit, report = SHARING_FAULTS[fault]
    simulator, kernel = plant(SINGLE, *edit, in_headers=True)
    with pytest.raises(RuntimeError, match=report):
        check(simulator, kernel, split_k=5)


def test_interleaved_blocks_show_a_counter_that_is_not_atomic(plant):
    racy = r"{ for (int i = 0; i < 9; ++i) atomic_load(counter()); atomic_store(counter(), \1); }"
    pattern = r"atomic_compare_swap\(counter\(\), found, (\S+)\);"
    simulator, kernel = plant(SINGLE, pattern, racy, in_headers=True)
    with pytest.raises(AssertionError, match="Arrays are not equal"):
        harness.check(
            simulator, *harness.operands(simulator, 256, 256, 320), kernel=kernel.name, split_k=5
        )


def test_wrong_lane_layout_gives_wrong_results(plant):
    simulator, kernel = plant(SINGLE, "Row = BitMap<1, 2,", "Row = BitMap<2, 1,")
    with pytest.raises(AssertionError, match="Mismatched elements"):
        check(simulator, kernel)


def test_tile_without_swizzle_has_bank_conflicts(plant):
    simulator, kernel = plant(SINGLE, r"(TileA = LdsTile<64, 128).*", r"\1>;")
    check(simulator, kernel)
    # Four waves read four fragments in four phases. Rows of 128 bytes reach only four of the
    # sixteen 16-byte slots in a phase, so each takes three more cycles.
    assert banks.conflicts_in_k_tile(simulator, kernel) == 4 * 4 * 4 * 3
