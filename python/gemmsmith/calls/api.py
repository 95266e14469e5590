"""The public functions."""

from typing import Any

from gemmsmith import calls
from gemmsmith.calls import indices, vectors
from gemmsmith.calls.device import Device
from gemmsmith.calls.experts import moe
from gemmsmith.calls.prepared import Options, Prepared
from gemmsmith.calls.weights import weight as weights
from gemmsmith.calls.weights.arranging import prepare
from gemmsmith.calls.weights.weight import Weight
from gemmsmith_codegen.config.epilogues import Epilogue
from gemmsmith_codegen.config.kernel_sets import load_epilogues

__all__ = [
    "Device",
    "Epilogue",
    "Weight",
    "gemm",
    "grouped_gemm",
    "linear",
    "load_epilogues",
    "moe",
    "patch",
    "prepare",
]


def gemm(a: Any, b: Any, c: Any = None, **options: Any) -> Any:
    """activation(alpha * (scale_a * a) @ (scale_b * b) + beta * c + bias), rounded once.

    `a` is [M, K] and `b` is [K, N], with any strides; other ranks follow torch.matmul's rules.
    `b` may be a Weight, from `prepare`.
    GPU tensors run on their device and current stream, and NumPy arrays on the simulator of `arch`.

    Keywords: out, out_dtype, alpha, beta, bias, activation, scale_a, scale_b, scale_out, zero_a,
    sums_b, epilogue, inputs, split_k, arch, atomic, batch_invariant, precision, max_compute_units,
    kernel, device.
    """
    if type(b) is Weight:
        if (result := weights.multiply(a, b, c, None, options)) is not None:
            return result
        a, b = weights.factors(a, b, options)
    if hasattr(a, "data_ptr"):
        # Written out, since one more Python frame is a measurable part of a repeated call.
        pytorch = calls.pytorch
        is_traced = pytorch.is_dynamo_compiling()
        result = None if is_traced else pytorch.replay(a, b, c, None, options, pytorch.AS_GIVEN)
        return pytorch.call(a, b, c, None, options) if result is None else result
    if isinstance(a, list | tuple):
        raise TypeError("a must be an array or a tensor; lists of matrices go to grouped_gemm")
    if vectors.are_among(a, b):
        return vectors.multiply(gemm, a, b, c, options)
    return Prepared(a, b, c, None, Options(**options)).run()


def linear(x: Any, weight: Any, bias: Any = None, **options: Any) -> Any:
    """x @ weight.T + bias, as torch.nn.functional.linear has it, with the keywords of `gemm`."""
    rank = getattr(weight, "ndim", None)
    if not isinstance(rank, int | None):  # torch.fx's proxy, which has no shape
        return weight.tracer.create_proxy("call_function", linear, (x, weight, bias), options)
    if rank not in (1, 2):
        raise ValueError(f"weight must be an array of [N, K] or [K], but its rank is {rank}")
    if bias is not None and (rank == 1 or getattr(bias, "ndim", 0) > 1):
        if options.get("c") is not None or options.get("beta") is not None:
            raise ValueError("with c or beta, bias must be [N]")
        options["c"] = bias  # it lines up with the result, and not with a batch
    elif bias is not None:
        options["bias"] = bias
    if type(weight) is Weight:
        return gemm(x, weight, **options)
    if rank == 2 and hasattr(x, "data_ptr") and "c" not in options:
        return calls.pytorch.layer.call(x, weight, options, transposes=True)
    return gemm(x, weight.T if rank == 2 else weight, **options)


def patch(model: Any, **options: Any) -> Any:
    """Makes each nn.Linear and transformers Conv1D of a model call `linear`. Returns the model.

    Keywords: weights, a format to round the layers' weights to; batch_invariant, precision,
    max_compute_units, arch, device.
    """
    from gemmsmith.calls.pytorch import patching

    return patching.patch(model, options)


def grouped_gemm(
    a: Any,
    b: Any,
    offsets: Any = None,
    *,
    c: Any = None,
    counts: Any = None,
    rows: Any = None,
    **options: Any,
) -> Any:
    """Many GEMMs in one launch, with the keywords of `gemm`.

    Either two lists of matrices, which give a list, or `offsets`, the ends of the groups:
    [T, K] x [G, K, N] -> [T, N] (ragged M), or [M, T] x [T, N] -> [G, M, N] (ragged K).
    With `counts`, the rows in use of each group: [G, M, K] x [G, K, N] -> [G, M, N] (masked).
    `rows` picks the rows of `a` that a ragged M divides.
    """
    rank = getattr(a, "ndim", 0)
    if not isinstance(rank, int):  # torch.fx's proxy, which has no shape
        keywords = {"c": c, "counts": counts, "rows": rows, **options}
        return a.tracer.create_proxy("call_function", grouped_gemm, (a, b, offsets), keywords)
    if counts is not None or rows is not None or rank == 3:
        offsets = _offsets_or_counts(a, offsets, counts, rows)
    if options.get("out") is None:  # a copy would hide that they overlap it
        offsets, rows = indices.narrowed(offsets), indices.narrowed(rows)
    if rows is not None:
        options["rows"] = rows
    if isinstance(a, list | tuple) != (offsets is None):
        raise TypeError(
            "grouped_gemm takes either two lists of matrices, or two arrays and offsets"
        )
    if type(b) is Weight and (result := weights.multiply(a, b, c, offsets, options)) is not None:
        return result
    if type(b) in (Weight, list, tuple):
        a, b = weights.factors(a, b, options)
    if hasattr(a[0] if offsets is None and a else a, "data_ptr"):
        pytorch = calls.pytorch
        is_traced = pytorch.is_dynamo_compiling()
        result = None if is_traced else pytorch.replay(a, b, c, offsets, options, pytorch.AS_GIVEN)
        return pytorch.call(a, b, c, offsets, options) if result is None else result
    return Prepared(a, b, c, offsets, Options(**options)).run()


def _offsets_or_counts(a: Any, offsets: Any, counts: Any, rows: Any) -> Any:
    """Below this, a call is masked if its A has three axes, and the counts are its offsets."""
    rank = getattr(a, "ndim", 0)
    if counts is not None and rank == 3 and offsets is None and rows is None:
        return counts
    if counts is not None or rank != 2 or offsets is None:
        raise ValueError("a must be [T, K] with offsets and any rows, or [G, M, K] with counts")
    return offsets
