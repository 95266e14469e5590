"""Batches of small matrices: which calls take a flat kernel, and that any of them is right."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import harness
from gemmsmith.calls.prepared import Options, Prepared


def flat_choices(device, a, b, out, **options):
    choices = Prepared(a, b, None, None, Options(device=device, out=out, **options)).choices()
    return [each.kernel for each in choices if "_flat" in each.kernel], choices[0].kernel


def test_small_odd_matrices_take_a_flat_kernel(device):
    a, b, out, _ = harness.operands(device, 35, 29, 6, "bf16", "rrr", batch=8000)
    flat, default = flat_choices(device, a, b, out)
    assert default in flat


@pytest.mark.parametrize(
    "options",
    [
        {"bias": np.ones(29, np.float32)},
        {"scale_a": np.ones((50, 1, 1), np.float32)},
        {"activation": "relu"},
        {"batch_invariant": True},
        {"split_k": 2},
        {"pad": 1},
        {"output": "f32"},
    ],
    ids=str,
)
def test_calls_that_it_cannot_compute_take_another(device, options):
    placement = {key: options[key] for key in ("pad", "output") if key in options}
    a, b, out, _ = harness.operands(device, 35, 29, 6, "bf16", "rrr", batch=50, **placement)
    keywords = {key: value for key, value in options.items() if key not in placement}
    assert flat_choices(device, a, b, out, **keywords)[0] == []


sizes = st.sampled_from([1, 2, 3, 7, 8, 9, 16, 33, 70])


@settings(max_examples=60)
@given(
    m=sizes,
    n=sizes,
    k=sizes,
    count=st.integers(2, 40),
    order=st.sampled_from("rc"),
    offset=st.integers(0, 7),
    spacing=st.sampled_from(["dense", "heads", "shared"]),
)
def test_any_strides(device, m, n, k, count, order, offset, spacing):
    """`heads` interleaves the matrices, as attention's are before they are made contiguous."""
    random, dtype = np.random.default_rng(0), harness.dtype_on(device, "bf16")

    def operand(rows, columns):
        if spacing == "heads":
            wide = harness.integers(random, (rows, count * columns), dtype, offset=offset)
            return wide.reshape(rows, count, columns).transpose(1, 0, 2)
        return harness.integers(random, (count, rows, columns), dtype, offset=offset)

    a, b = operand(m, k), operand(k, n)
    a = np.broadcast_to(a[0], a.shape) if spacing == "shared" else a
    out = harness.guarded((count, m, n), dtype, order, offset=offset)
    flat, default = flat_choices(device, a, b, out)
    assert flat or min(m, n) * k < 24 or 1 in (m, n)
    harness.check(device, a, b, out, kernel=[*flat, default][0], max_compute_units=1)
