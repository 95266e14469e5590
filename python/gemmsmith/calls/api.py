"""The public functions."""

from typing import Any

from gemmsmith import calls
from gemmsmith.calls.device import Device
from gemmsmith.calls.prepared import Options, Prepared
from gemmsmith_codegen.config.epilogues import Epilogue
from gemmsmith_codegen.config.kernel_sets import load_epilogues

__all__ = ["Device", "Epilogue", "gemm", "grouped_gemm", "load_epilogues"]


def gemm(a: Any, b: Any, c: Any = None, **options: Any) -> Any:
    """activation(alpha * (scale_a * a) @ (scale_b * b) + beta * c + bias), rounded once.

    `a` is [M, K] and `b` is [K, N], with any strides; a third, leading axis is the batch. GPU
    tensors run on their device and current stream. NumPy arrays run on the simulator of `arch`.

    Keywords: out, out_dtype, alpha, beta, bias, activation, scale_a, scale_b, scale_out,
    epilogue, inputs, split_k, arch, atomic, max_compute_units, kernel, device.
    """
    if hasattr(a, "data_ptr"):
        # Written out, since one more Python frame is a measurable part of a repeated call.
        pytorch = calls.pytorch
        result = None if pytorch.is_dynamo_compiling() else pytorch.replay(a, b, c, None, options)
        return pytorch.call(a, b, c, None, options) if result is None else result
    if isinstance(a, list | tuple):
        raise TypeError("a must be an array or a tensor; lists of matrices go to grouped_gemm")
    return Prepared(a, b, c, None, Options(**options)).run()


def grouped_gemm(a: Any, b: Any, offsets: Any = None, *, c: Any = None, **options: Any) -> Any:
    """Many GEMMs in one launch, with the keywords of `gemm`.

    Either two lists of matrices, which give a list, or `offsets`, the ends of the groups:
    [T, K] x [G, K, N] -> [T, N] (ragged M), or [M, T] x [T, N] -> [G, M, N] (ragged K).
    """
    if isinstance(a, list | tuple) != (offsets is None):
        raise TypeError(
            "grouped_gemm takes either two lists of matrices, or two arrays and offsets"
        )
    if hasattr(a[0] if offsets is None and a else a, "data_ptr"):
        pytorch = calls.pytorch
        result = (
            None if pytorch.is_dynamo_compiling() else pytorch.replay(a, b, c, offsets, options)
        )
        return pytorch.call(a, b, c, offsets, options) if result is None else result
    return Prepared(a, b, c, offsets, Options(**options)).run()
