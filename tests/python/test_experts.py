"""`moe` on arrays, against a plain layer in float64."""

import itertools
import math

import ml_dtypes
import numpy as np
import pytest

import gemmsmith
import harness
from gemmsmith.calls.prepared import Options, Prepared

TYPES = {"f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}


def sigmoid(x):
    return (1 + np.tanh(x / 2)) / 2


GATES = {
    "swiglu": lambda g, u: g * sigmoid(g) * u,
    "geglu": lambda g, u: g * np.vectorize(math.erfc, otypes=[float])(-g / 2**0.5) / 2 * u,
    "geglu_tanh": lambda g, u: g * sigmoid(2 * (2 / np.pi) ** 0.5 * (g + 0.044715 * g**3)) * u,
    "swiglu_clamped": lambda g, u: (
        (g := g.clip(None, 1)) * sigmoid(1.702 * g) * (u.clip(-1, 1) + 1)
    ),
}


def layer(tokens, top_k, experts, hidden, inner, dtype=np.float16):
    random = np.random.default_rng(0)
    return {
        "x": random.normal(size=(tokens, hidden)).astype(dtype),
        "w_up": (random.normal(size=(experts, 2 * inner, hidden)) / hidden**0.5).astype(dtype),
        "w_down": (random.normal(size=(experts, hidden, inner)) / inner**0.5).astype(dtype),
        "topk_ids": random.integers(0, max(experts, 1), (tokens, top_k), np.int32),
        "topk_weights": random.random((tokens, top_k), np.float32),
    }


def assert_right(result, given, activation="swiglu", interleaved=False):
    """The bound covers a rounding of the preactivation, the activation, each result and the sum."""
    exact = {name: x if name == "topk_ids" else x.astype(float) for name, x in given.items()}
    expected, scale = np.zeros((2, *result.shape))
    for (token, choice), expert in np.ndenumerate(exact["topk_ids"]):
        if 0 <= expert < len(exact["w_up"]):
            biases = [exact[x][expert] if x in exact else 0 for x in ("bias_up", "bias_down")]
            both = exact["w_up"][expert] @ exact["x"][token] + biases[0]
            hidden = GATES[activation](
                *(both.reshape(-1, 2).T if interleaved else np.split(both, 2))
            )
            weight, down = exact["topk_weights"][token, choice], exact["w_down"][expert]
            expected[token] += weight * (down @ hidden + biases[1])
            scale[token] += weight * (np.sqrt(down**2 @ (hidden**2 + 0.1)) + abs(biases[1]))
    epsilon = max(float(ml_dtypes.finfo(result.dtype).eps), 1e-6)
    assert result.dtype == given["x"].dtype
    assert (abs(result.astype(float) - expected) <= epsilon * (4 * scale + abs(expected))).all()


@pytest.mark.parametrize(
    "routing", ["one token", "idle experts", "one expert", "512 experts", "skipped", "many rows"]
)
def test_routing(device, routing):
    sizes = {"one token": (1, 4, 8), "512 experts": (9, 10, 512), "many rows": (700, 3, 5)}
    given = layer(*sizes.get(routing, (21, 2, 8)), 32, 16)
    ids = given["topk_ids"]
    if routing in ("idle experts", "one expert"):
        ids[...] = ids % 2 * 5 if routing == "idle experts" else 3
    if routing == "skipped":
        given["topk_ids"] = ids = ids.astype(np.int64)
        ids[:3] = [[-1, 8], [2**32 + 1, 0], [-(2**40), 7]]
        given["topk_weights"][0] = np.nan
    result = gemmsmith.moe(**given, device=device)
    assert_right(result, given)
    np.testing.assert_array_equal(gemmsmith.moe(**given, device=device), result)


@pytest.mark.parametrize("ids", [[[5, 99], [5, -1], [0, 5], [100, 70]], [[-1, 100]], [[99, 0]]])
def test_fewer_rows_than_experts(device, ids):
    """The products then search a list of the rows' experts, and not the offsets of all."""
    given = layer(len(ids), 2, 100, 32, 16) | {"topk_ids": np.array(ids, np.int32)}
    assert_right(gemmsmith.moe(**given, device=device), given)


@pytest.mark.parametrize("activation", ["swiglu", "geglu"])
@pytest.mark.parametrize(
    "architecture",
    [pytest.param(x, marks=harness.needs(x)) for x in ("gfx942", "gfx950", "gfx1100")],
)
def test_loads_that_gather_give_the_bits_of_a_gathered_copy(architecture, activation):
    """Rows that do not start on 16 bytes are copied first. One compute unit takes large tiles."""
    given = layer(130, 3, 2, 136, 64)
    given["topk_ids"][::9, 1] = -1
    how = {"activation": activation, "max_compute_units": 1, "device": harness.device(architecture)}
    results = []
    for pad in (0, 8, 1):
        x = harness.guarded(given["x"].shape, np.float16, pad=pad)
        x[...] = given["x"]
        results.append(gemmsmith.moe(**given | {"x": x}, **how))
        np.testing.assert_array_equal(results[-1], results[0])
    assert_right(results[0], given, activation)


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("activation", GATES)
def test_gates_and_biases(device, activation, interleaved):
    given, random = layer(10, 2, 3, 32, 24), np.random.default_rng(1)
    given["bias_up"] = random.normal(size=(3, 48)).astype(np.float16)
    given["bias_down"] = random.normal(size=(3, 32)).astype(np.float32)
    how = {"activation": activation, "interleaved": interleaved}
    assert_right(gemmsmith.moe(**given, **how, limit=1, device=device), given, **how)


@harness.needs("gfx942")
@pytest.mark.parametrize("activation", GATES)
def test_the_first_product_applies_the_gate(activation, tmp_path, monkeypatch):
    """The simulator's report of bank conflicts names each launch. None comes before a build."""
    monkeypatch.setenv("GEMMSMITH_BANK_REPORT", str(report := tmp_path / "launches"))
    gemmsmith.moe(**layer(10, 2, 3, 32, 24), activation=activation)
    launches = report.read_text().split()[::2]
    assert len(launches) == 4
    assert launches[1].endswith(f"_with_{activation}")


@harness.needs("gfx942")
def test_a_clamp_without_a_limit(monkeypatch):
    monkeypatch.setitem(GATES, "swiglu_clamped", lambda g, u: g * sigmoid(1.702 * g) * (u + 1))
    given = layer(10, 2, 3, 32, 24)
    result = gemmsmith.moe(**given, activation="swiglu_clamped", limit=math.inf)
    assert_right(result, given, "swiglu_clamped")


@harness.needs("gfx942")
@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("activation", ["swiglu", "geglu"])
def test_odd_sizes_and_any_strides(dtype, activation):
    given = layer(7, 3, 4, 13, 5, TYPES[dtype])
    given["topk_weights"] = given["topk_weights"].astype(TYPES[dtype])
    strided = {name: np.asfortranarray(x) for name, x in given.items()}
    strided["w_down"] = given["w_down"].mT.copy().mT
    for each in (given, strided):
        assert_right(gemmsmith.moe(**each, activation=activation), given, activation)


@harness.needs("gfx942")
def test_the_smallest_layers():
    for sizes in itertools.product([0, 1, 3], repeat=5):
        given = layer(*sizes)
        assert_right(gemmsmith.moe(**given), given)


def test_quantised_experts(device):
    given = layer(6, 2, 3, 64, 64)
    prepared = {
        name: gemmsmith.prepare(given[name], "int4", group_size=32, device=device)
        for name in ("w_up", "w_down")
    }
    given |= {name: x.dequantize(np.float16, device=device) for name, x in prepared.items()}
    assert_right(gemmsmith.moe(**given | prepared, device=device), given)


def test_a_tokens_bits_do_not_depend_on_its_batch(device):
    given = layer(150, 2, 3, 160, 64)
    whole = gemmsmith.moe(**given, batch_invariant=True, device=device)
    alone = {name: x if name[0] == "w" else x[77:78] for name, x in given.items()}
    result = gemmsmith.moe(**alone, batch_invariant=True, device=device)
    np.testing.assert_array_equal(result, whole[77:78])


@pytest.mark.parametrize("dtype", ["bf16", "i8", "f64"])
@pytest.mark.parametrize(
    ("layout", "k", "sources"), [("rcr", 64, 900), ("rcr", 37, 5), ("crr", 48, 1), ("crc", 64, 70)]
)
def test_rows_by_index(device, dtype, layout, k, sources):
    _, b, out, ends = harness.operands(device, 150, 40, k, dtype, layout, rows=[9, 9, 140])
    a = harness.operands(device, sources, 1, k, dtype, layout).a
    rows = np.random.default_rng(0).integers(-3, sources + 3, 150)
    rows[:2] = 2**32 + 1, -(2**40)
    for invariant in (False, True):
        harness.check(device, a, b, out, ends, rows=rows, batch_invariant=invariant)


@harness.needs("gfx942")
def test_rows_by_index_are_copied_only_if_loads_cannot_reach_them():
    device = harness.device("gfx942")
    a, b, out, ends = harness.operands(device, 512, 512, 64, "bf16", rows=[200, 512])
    rows = np.arange(512, dtype=np.int32) % 2
    far = np.zeros((2, 2**30 + 64), a.dtype)[:, :64]
    far[...] = a[:2]
    for source, is_copied in ((a, False), (far, True)):
        call = Prepared(source, b, None, ends, Options(out=out, rows=rows, device=device))
        assert call.choices()[0].packs_a == is_copied
        harness.assert_exact(call.run(), harness.expected(a[rows], b, ends, {"device": device})[0])


@harness.needs("gfx942")
def test_bad_rows_name_their_cause():
    a, b, out, ends = harness.operands(harness.device("gfx942"), 8, 4, 16, "i8", rows=[3, 8])
    rows = np.zeros(8, np.int32)
    for call, message in (
        (lambda: gemmsmith.gemm(a, b[0], rows=rows), "only for grouped_gemm"),
        (lambda: gemmsmith.grouped_gemm(a[:0], b, ends, rows=rows), "no rows to pick"),
        (lambda: gemmsmith.grouped_gemm(a, b, ends, rows=rows[None]), "with one axis"),
        (
            lambda: gemmsmith.grouped_gemm(a, b, ends, rows=out[:2].ravel(), out=out),
            "overlaps rows",
        ),
    ):
        with pytest.raises((ValueError, TypeError), match=message):
            call()
    assert gemmsmith.grouped_gemm(a[:0], b, ends, rows=rows[:0]).shape == (0, 4)


@harness.needs("gfx942")
def test_rows_by_index_and_masked_groups():
    a, b, _, _ = harness.operands(harness.device("gfx942"), 6, 8, 16, batch=2)
    rows, ends = np.array([5, 0, 0, 99, -1]), np.array([2, 5], np.int32)
    expected = np.vstack([a[0, [5, 0]] @ b[0], a[0, [0, 5, 0]] @ b[1]])
    np.testing.assert_array_equal(gemmsmith.grouped_gemm(a[0], b, ends, rows=rows), expected)
    expected = (a @ b) * (np.arange(6) < ends[:, None])[..., None]
    np.testing.assert_array_equal(gemmsmith.grouped_gemm(a, b, counts=ends), expected)
    with pytest.raises(ValueError, match="with counts"):
        gemmsmith.grouped_gemm(a, b, ends)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: {"w_up": x["w_up"].mT}, r"w_up is \[3, 8, 12\], but the others need"),
        (lambda x: {"x": x["x"][None]}, "x must be an array with 2 axes"),
        (lambda x: {"topk_ids": x["topk_ids"].astype(np.int16)}, "must be int32 or int64"),
        (lambda x: {"w_down": x["w_down"].astype(np.float32)}, "w_down is float32"),
        (lambda x: {"topk_weights": x["topk_weights"][:, :1]}, "topk_weights is"),
        (lambda x: {"activation": "relu"}, "must be one of"),
        (lambda x: {"activation": "swiglu_clamped", "limit": 0}, "a limit above 0"),
        (lambda x: {"bias": 1}, "moe takes no bias"),
    ],
)
def test_bad_input_names_its_cause(change, message):
    given = layer(4, 2, 3, 8, 6)
    with pytest.raises((ValueError, TypeError), match=message):
        gemmsmith.moe(**given | change(given))
