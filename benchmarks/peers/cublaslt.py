"""cuBLASLt, with each algorithm that its heuristic offers. Needs nvmath-python.

cuBLASLt is column-major, so it computes the transpose, and its A is our B.
"""

import functools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from nvmath import CudaDataType
from nvmath.bindings import cublasLt as lt
from nvmath.bindings.cublas import ComputeType, Operation

from measure import Way
from peers import UnfitError
from workloads import DEVICE, DTYPES, Inputs, Workload

_ALGORITHMS = 32
_WORKSPACE_BYTES = 128 << 20
_TYPES = {
    torch.bfloat16: CudaDataType.CUDA_R_16BF,
    torch.float16: CudaDataType.CUDA_R_16F,
    torch.float32: CudaDataType.CUDA_R_32F,
    torch.float64: CudaDataType.CUDA_R_64F,
    torch.float8_e4m3fn: CudaDataType.CUDA_R_8F_E4M3,
    torch.int8: CudaDataType.CUDA_R_8I,
    torch.int32: CudaDataType.CUDA_R_32I,
}
# The compute type and the type of alpha, where they are not f32.
_COMPUTED = {
    "i8": (ComputeType.COMPUTE_32I, torch.int32),
    "tf32": (ComputeType.COMPUTE_32F_FAST_TF32, torch.float32),
    "f64": (ComputeType.COMPUTE_64F, torch.float64),
}
_SCALE_MODES = {
    "rows": (lt.MatmulMatrixScale.OUTER_VEC_32F, lt.MatmulMatrixScale.OUTER_VEC_32F),
    "blocks": (lt.MatmulMatrixScale.BLK128x128_32F, lt.MatmulMatrixScale.VEC128_32F),
}
Attribute = lt.MatmulDescAttribute
_POINTERS = {
    "scale_b": Attribute.A_SCALE_POINTER,
    "scale_a": Attribute.B_SCALE_POINTER,
    "bias": Attribute.BIAS_POINTER,
}


def version() -> str:
    number = lt.get_version()
    return f"{number // 10000}.{number // 100 % 100}.{number % 100}"


def ways(w: Workload) -> Iterator[Way]:
    if w.grouped:
        raise UnfitError("it has no grouped product")
    if w.dtype == "i8" and w.fusion:
        raise UnfitError("its int8 product takes no scales for rows and columns")
    if w.fusion == "blocks" and w.m % 4:
        raise UnfitError("its block scales need M in fours")
    handle, workspace = _context()
    compute, scalar = _COMPUTED.get(w.dtype, (ComputeType.COMPUTE_32F, torch.float32))
    operation, (a, b, d) = _operation(w, compute, scalar), _layouts(w)
    alpha, beta = (torch.tensor(x, dtype=scalar).numpy() for x in (1, 0))
    shape = (w.count, w.m, w.n) if w.op == "batched" else (w.m, w.n)

    def point_at(x: Inputs) -> None:
        for name in _POINTERS.keys() & x.keywords.keys():
            _set(operation, _POINTERS[name], x.keywords[name].data_ptr())

    def prepare(x: Inputs) -> Inputs:
        if w.fusion != "blocks":
            return x
        scale = x.keywords["scale_b"].mT  # its rows must start on 16 bytes
        padded = torch.nn.functional.pad(scale, (0, -scale.shape[1] % 4))
        return replace(x, keywords=x.keywords | {"scale_b": padded})

    def call(algorithm: lt.MatmulHeuristicResult, x: Inputs) -> torch.Tensor:
        point_at(x)
        out = x.a.new_empty(shape, dtype=w.out_dtype)
        lt.matmul(
            *(handle, operation, alpha.ctypes.data, x.b.data_ptr(), a, x.a.data_ptr(), b),
            *(beta.ctypes.data, out.data_ptr(), d, out.data_ptr(), d, algorithm.ptr),
            *(workspace.data_ptr(), _WORKSPACE_BYTES, torch.cuda.current_stream().cuda_stream),
        )
        return out

    point_at(prepare(w.inputs()))  # the heuristic looks at which pointers are set
    preference = lt.matmul_preference_create()
    _set(preference, lt.MatmulPreferenceAttribute.MAX_WORKSPACE_BYTES, _WORKSPACE_BYTES)
    found, count = lt.MatmulHeuristicResult(_ALGORITHMS), np.zeros(1, np.int32)
    lt.matmul_algo_get_heuristic(
        handle, operation, a, b, d, d, preference, _ALGORITHMS, found.ptr, count.ctypes.data
    )
    if not count[0]:
        raise UnfitError("its heuristic offers no algorithm")
    for rank in range(count[0]):
        yield Way(
            f"algorithm {rank + 1} of {count[0]}", functools.partial(call, found[rank]), prepare
        )


@functools.cache
def _context() -> tuple[int, torch.Tensor]:
    return lt.create(), torch.empty(_WORKSPACE_BYTES, dtype=torch.uint8, device=DEVICE)


def _set(descriptor: int, attribute: int, value: int) -> None:
    kind = {
        Attribute: "matmul_desc",
        lt.MatrixLayoutAttribute: "matrix_layout",
        lt.MatmulPreferenceAttribute: "matmul_preference",
    }[type(attribute)]
    array = np.array(value, getattr(lt, f"get_{kind}_attribute_dtype")(attribute))
    getattr(lt, f"{kind}_set_attribute")(descriptor, attribute, array.ctypes.data, array.nbytes)


def _operation(w: Workload, compute: ComputeType, scalar: torch.dtype) -> int:
    operation = lt.matmul_desc_create(compute, _TYPES[scalar])
    for attribute, order in ((Attribute.TRANSA, w.layout[1]), (Attribute.TRANSB, w.layout[0])):
        _set(operation, attribute, Operation.N if order == "r" else Operation.T)
    if w.fusion == "gelu":
        _set(operation, Attribute.EPILOGUE, lt.Epilogue.GELU_BIAS)
    elif w.fusion:
        _set(operation, Attribute.A_SCALE_MODE, _SCALE_MODES[w.fusion][0])
        _set(operation, Attribute.B_SCALE_MODE, _SCALE_MODES[w.fusion][1])
    return operation


def _layouts(w: Workload) -> Iterator[int]:
    for dtype, rows, columns, order in (
        (DTYPES[w.dtype], w.k, w.n, w.layout[1]),
        (DTYPES[w.dtype], w.m, w.k, w.layout[0]),
        (w.out_dtype, w.m, w.n, "r"),
    ):
        inner, outer = (columns, rows) if order == "r" else (rows, columns)
        layout = lt.matrix_layout_create(_TYPES[dtype], inner, outer, inner)
        if w.op == "batched":
            _set(layout, lt.MatrixLayoutAttribute.BATCH_COUNT, w.count)
            _set(layout, lt.MatrixLayoutAttribute.STRIDED_BATCH_OFFSET, rows * columns)
        yield layout
