"""Operands of different problems in one list, cut from one buffer."""

import itertools

import numpy as np
import pytest

import gemmsmith
import harness
from gemmsmith.calls.arrays import MirroredArrays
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


def test_just_the_same_calls_are_refused_where_kernels_see_copies(simulator):
    random, buffer = np.random.default_rng(0), np.ones(300, np.float16)

    def view(*shape):
        strides = (2 * random.choice([-3, 2, 3, 4, 8], 2)).tolist()
        return np.ndarray(shape, np.float16, buffer, 2 * random.integers(20, 250), strides)

    def overlaps_itself(x):
        return len({int(np.dot(i, x.strides)) for i in np.ndindex(x.shape)}) < x.size

    outcomes = set()
    for _ in range(500):
        a, b, outs = ([view(*shape) for _ in range(2)] for shape in ((3, 2), (2, 3), (3, 3)))
        try:
            Prepared(a, b, outs, None, Options(out=outs, device=simulator))
            refused = False
        except ValueError as error:
            refused = "overlap" in str(error)
        shared = any(np.shares_memory(*x) for x in [*itertools.product(outs, a + b), outs])
        assert refused == (shared or any(map(overlaps_itself, outs)))
        outcomes.add((refused, shared))
    assert outcomes == {(False, False), (True, False), (True, True)}


def test_two_outputs_that_are_one_strided_view_are_refused_before_any_write(simulator):
    a, buffer = np.ones((4, 4), np.float16), np.zeros((8, 8), np.float16)
    with pytest.raises(ValueError, match="problem 0 overlaps an operand of problem 1"):
        gemmsmith.grouped_gemm([a, a], [a, 2 * a], out=2 * [buffer[::2, ::2]], device=simulator)
    assert not buffer.any()


def test_interleaved_outputs_come_back_from_a_gpus_memory(simulator):
    a, buffer = np.ones((4, 4), np.float16), np.zeros((4, 8), np.float16)
    outs = [np.lib.stride_tricks.as_strided(half) for half in np.split(buffer, 2, axis=1)]
    options = Options(out=outs, device=simulator)
    Prepared([a, a], [a, 2 * a], None, None, options, MirroredArrays(simulator)).run()
    np.testing.assert_array_equal(buffer, np.hstack([4 * a, 8 * a]))
