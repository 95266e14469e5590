"""Drawn problems with real values, against the error bound of their types and K."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import harness
from gemmsmith_codegen.config import names

sizes = st.integers(0, 20) | st.integers(0, 150) | st.integers(1, 12).map(lambda n: 16 * n)


@settings(max_examples=80)
@given(data=st.data())
def test_drawn_problem(device, data):
    draw = data.draw
    dtype = draw(st.sampled_from(harness.supported_dtypes(device)))
    output = draw(st.sampled_from([None] if dtype == "f64" else [None, "f16", "bf16", "f32"]))
    m, n, k = draw(sizes), draw(sizes), draw(sizes)
    axis = draw(st.sampled_from([None, "batch", "rows", "depths"]))
    grouping = {}
    if axis == "batch":
        grouping[axis] = draw(st.integers(0, 4))
    elif axis:
        ends = st.integers(0, m if axis == "rows" else k)
        grouping[axis] = sorted(draw(st.lists(ends, max_size=5)))
    a, b, out, offsets = harness.operands(
        device,
        *(m, n, k, dtype, draw(st.sampled_from(names.LAYOUTS[:-1])), output),
        pad=draw(st.sampled_from([0, 0, 1, 16])),
        offset=draw(st.sampled_from([0, 0, 1])),
        **grouping,
    )
    random = np.random.default_rng(draw(st.integers(0, 2**32)))

    def values(shape, dtype):
        return harness.reals(random, shape, dtype)

    a[...], b[...] = values(a.shape, a.dtype), values(b.shape, b.dtype)
    groups = (*b.shape[:-2], *out.shape[:-2])[:1]
    optional = {
        "alpha": draw(st.sampled_from([0, -0.75, 2])),
        "beta": 0.5,
        "bias": values((*groups, n) if draw(st.booleans()) else n, out.dtype),
        "activation": draw(st.sampled_from(["relu", "gelu", "silu"])),
        "scale_a": values(draw(st.sampled_from([(), (m, 1)])), np.float32),
        "scale_b": values(draw(st.sampled_from([(1, 1), (1, n)])), np.float32),
    }
    if dtype == "f64":  # it takes nothing that is computed in f32
        optional |= {"activation": "relu", "scale_a": 1 / 3, "scale_b": -0.7}
    options = {name: optional[name] for name in draw(st.sets(st.sampled_from(list(optional))))}
    if "beta" in options:
        options["c"] = harness.guarded(out.shape, out.dtype, draw(st.sampled_from("rc")))
        options["c"][...] = values(out.shape, out.dtype)

    options["split_k"] = draw(st.sampled_from([None, None, 1, 2, 5]))
    harness.check(device, a, b, out, offsets, exactly=False, atomic=draw(st.booleans()), **options)
