"""Runs a call, compares every element with the reference, and looks for writes around the output.

A failed check raises AssertionError.
"""

from typing import Any

import numpy as np

from gemmsmith import reference
from gemmsmith.calls.api import gemm, grouped_gemm
from gemmsmith.calls.device import Device
from gemmsmith.verification import bounds
from gemmsmith.verification.operands import Operands
from gemmsmith.verification.weights import Quantised
from gemmsmith_codegen.config import hardware

# Keywords that do not affect the reference result.
_HOW = ("kernel", "split_k", "atomic", "max_compute_units", "out_dtype", "batch_invariant")
Snapshot = tuple[Any, Any]


def run(device: Device, a: Any, b: Any, offsets: Any = None, **options: Any) -> Any:
    b = _given(b)
    if offsets is None:
        return gemm(a, b, device=device, **options)
    return grouped_gemm(a, b, offsets, device=device, **options)


def expected(a: Any, b: Any, offsets: Any, options: dict[str, Any]) -> tuple[Any, Any]:
    b = b.values if isinstance(b, Quantised) else b
    return reference.expected(a, b, offsets, **{k: v for k, v in options.items() if k not in _HOW})


def check(
    device: Device,
    a: Any,
    b: Any,
    out: Any,
    offsets: Any = None,
    *,
    exactly: bool = True,
    **options: Any,
) -> None:
    """Operands that are small integers must give `exactly` the reference's result."""
    bounded = not exactly or _rounds(device, options)
    rows = options.pop("rows", None)
    picked, indexed = (a, {}) if rows is None else (a[rows.clip(0, len(a) - 1)], {"rows": rows})
    exact, error = expected(picked, b, offsets, options | {"device": device, "bounded": bounded})
    before = snapshot(out)
    if run(device, a, b, offsets, out=out, **indexed, **options) is not out:
        raise AssertionError("the call did not return its `out`")
    _assert_right(out, exact, error if bounded else None)
    assert_written_only(out, before)


def check_list(
    device: Device,
    problems: list[Operands],
    terms: list[dict[str, Any]] | None = None,
    *,
    exactly: bool = True,
    **options: Any,
) -> None:
    """`terms` has each problem's own keywords, such as its bias."""
    a, b, outs = ([problem[i] for problem in problems] for i in range(3))
    terms = terms or [{}] * len(problems)
    before = [snapshot(out) for out in outs]
    grouped_gemm(a, list(map(_given, b)), out=outs, device=device, **_listed(terms), **options)
    bounded = not exactly or _rounds(device, options)
    for left, right, out, own, earlier in zip(a, b, outs, terms, before, strict=True):
        exact, error = expected(
            left, right, None, options | own | {"device": device, "bounded": bounded}
        )
        _assert_right(out, exact, error if bounded else None)
        assert_written_only(out, earlier)


def check_masked(device: Device, problem: Operands, held: int, **options: Any) -> None:
    """The problem's offsets are counts, and its output is filled with `held`."""
    a, b, out, counts = problem
    bounded = _rounds(device, options)
    exact, error = expected(a, b, None, options | {"device": device, "bounded": bounded})
    is_used = (np.arange(out.shape[1]) < counts[:, None])[..., None]
    before = snapshot(out)
    grouped_gemm(a, _given(b), counts=counts, out=out, device=device, **options)
    _assert_right(out, np.where(is_used, exact, held), error * is_used if bounded else None)
    assert_written_only(out, before)


def assert_exact(result: Any, exact: Any) -> None:
    wanted = reference.rounded(np.asarray(exact, np.float64), result.dtype).astype(np.float64)
    if np.isnan(wanted).any():
        raise AssertionError("the reference holds a NaN, which any NaN would match")
    np.testing.assert_array_equal(result.astype(np.float64), wanted, strict=True)


def snapshot(out: Any) -> Snapshot:
    return _buffer(out).copy(), out.copy()


def assert_written_only(out: Any, before: Snapshot) -> None:
    """Asserts that nothing changed in the buffer around `out`."""
    if out.size:
        result = out.copy()
        out[...] = before[1]
        np.testing.assert_array_equal(_buffer(out), before[0], "a write outside the output")
        out[...] = result


def _given(b: Any) -> Any:
    return b.weight if isinstance(b, Quantised) else b


def _assert_right(out: Any, exact: Any, error: Any) -> None:
    if error is None:
        assert_exact(out, exact)
    elif wrong := reference.wrong_elements(out, exact, error).sum():
        raise AssertionError(f"{wrong} of {out.size} elements are outside the error bound")


def _rounds(device: Device, options: dict[str, Any]) -> bool:
    """Whether even small integers may give an inexact result. RDNA 3's WMMA is known to."""
    on_amd = not device.simulated and hardware.architecture(device.architecture).vendor == "amd"
    return on_amd or (bool(options.get("epilogue")) and not bounds.is_exact(options["epilogue"]))


def _buffer(array: Any) -> Any:
    return array.base.view(np.uint8)


def _listed(dictionaries: list[dict[str, Any]]) -> dict[str, Any]:
    lists = {key: [each[key] for each in dictionaries] for key in (dictionaries or [{}])[0]}
    return {key: _listed(each) if key == "inputs" else each for key, each in lists.items()}
