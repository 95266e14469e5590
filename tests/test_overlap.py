"""Operands of different problems in one list, cut from one buffer."""

import itertools

import numpy as np
import pytest

import gemmsmith
import harness
from gemmsmith.calls.prepared import Options, Prepared

pytestmark = harness.needs("gfx942")


@pytest.fixture
def simulator():
    return gemmsmith.Device("gfx942")


def test_column_slices_of_one_matrix_are_updated_in_place(simulator):
    whole = np.random.default_rng(0).integers(-3, 4, (16, 64)).astype(np.float16)
    a, b, *outs = np.split(whole, 4, axis=1)
    expected = [a @ b + out for out in outs]
    gemmsmith.grouped_gemm([a, a], [b, b], c=outs, beta=1, out=outs, device=simulator)
    np.testing.assert_array_equal(outs, expected)


@pytest.mark.parametrize("operand", ["a", "b", "c", "out", "bias"])
def test_an_output_that_another_problem_uses_is_refused_before_any_write(simulator, operand):
    lists = {name: list(np.ones((3, 8, 8), np.float16)) for name in ("a", "b", "c", "out")}
    lists["bias"] = list(np.ones((3, 8), np.float16))
    lists[operand][2] = lists["out"][0][7] if operand == "bias" else lists["out"][0]
    with pytest.raises(ValueError, match=r"problem [02] overlaps an operand of problem [02]"):
        gemmsmith.grouped_gemm(**lists, beta=1, device=simulator)
    assert (np.array(lists["out"]) == 1).all()


def test_just_the_lists_that_share_a_written_byte_are_refused(simulator):
    random, buffer = np.random.default_rng(0), np.ones(400, np.float16)

    def view(rows, columns, pitches):
        strides = random.permutation([2 * random.choice(pitches), 2]).tolist()
        return np.ndarray((rows, columns), np.float16, buffer, 2 * random.integers(250), strides)

    outcomes = set()
    for pitches in [[24], [12, 24], [7, 16, 31]] * 500:
        sizes = random.integers(1, 5, (2, 3))
        a = [view(m, k, pitches) for m, _, k in sizes]
        b = [view(k, n, pitches) for _, n, k in sizes]
        outs = [view(m, n, pitches) for m, n, _ in sizes]
        pairs = [*itertools.product(outs, a + b), outs]
        try:
            Prepared(a, b, outs, None, Options(out=outs, beta=1, device=simulator)).choices()
            refused = False
        except ValueError as error:
            refused = "overlaps" in str(error)
        assert refused == any(np.shares_memory(*pair) for pair in pairs)
        outcomes.add((refused, any(np.may_share_memory(*pair) for pair in pairs)))
    assert outcomes == {(False, False), (False, True), (True, True)}
