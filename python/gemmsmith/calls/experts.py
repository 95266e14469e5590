"""A mixture-of-experts layer: checks its arrays, and hands them to gemmsmith_moe."""

import contextlib
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from gemmsmith import _native, calls
from gemmsmith.calls.arrays import E4M3, Array, Arrays, View, dtype_name
from gemmsmith.calls.device import Device
from gemmsmith.calls.options import Options, place_of
from gemmsmith.calls.prepared import place, positive
from gemmsmith.calls.scales import BLOCK, broadcasts
from gemmsmith.calls.weights.weight import Weight
from gemmsmith.libraries.cache import Fusion
from gemmsmith_codegen.config.epilogues import SWIGLU, Epilogue
from gemmsmith_codegen.errors import ConfigError

# As in gemmsmith_gate, each with the expression by which the first product applies it.
GATES = {
    "swiglu": None,
    "geglu": "gelu(gate) * up",
    "geglu_tanh": "gelu_tanh(gate) * up",
    "swiglu_clamped": "min(gate, {limit}) * sigmoid({alpha} * min(gate, {limit}))"
    " * (clamp(up, -{limit}, {limit}) + 1)",
}
_FLOATS = ("float16", "bfloat16", "float32")
_HELPERS = ("route_experts", "mix_experts", "gate_experts")
_ABSENT = (0, 0, 0, 0, 1)


class Settings(NamedTuple):
    activation: str = "swiglu"
    interleaved: bool = False
    alpha: float = 1.702
    limit: float = 7.0
    batch_invariant: bool = False
    max_compute_units: int | None = None
    arch: str | None = None
    device: Device | int | str | None = None


class Operands(NamedTuple):
    x: Array
    w_up: Any
    w_down: Any
    bias_up: Array
    bias_down: Array
    scale_up: Array
    scale_down: Array
    topk_ids: Array
    topk_weights: Array


def moe(
    x: Array,
    w_up: Any,
    w_down: Any,
    topk_ids: Array,
    topk_weights: Array,
    activation: str = "swiglu",
    *,
    bias_up: Array = None,
    bias_down: Array = None,
    scale_up: Array = None,
    scale_down: Array = None,
    out: Array = None,
    **keywords: Any,
) -> Any:
    """The sum of each token's top-k experts, times their routing weights.

    `x` is [T, H]; `w_up` [E, 2I, H], with the gates' rows first; `w_down` [E, H, I]; the ids and
    weights [T, k]. Either of the experts' weights may be a Weight. An id that is no expert is
    skipped. `activation` is swiglu, geglu, geglu_tanh, or gpt-oss's swiglu_clamped.

    Weights in fp8 take scales: [E], [E, N] for rows, or [E, N / 128, K / 128] for blocks. The
    activations are then rounded to fp8 too.

    Keywords: interleaved; alpha and limit, of swiglu_clamped; batch_invariant, max_compute_units,
    arch, device.
    """
    for name in keywords:
        if name not in Settings._fields:
            raise TypeError(f"moe takes no {name}")
    if activation not in tuple(GATES):
        raise ValueError(f"activation is {activation!r}, but must be one of {tuple(GATES)}")
    w_up, scale_up = _with_scales(w_up, scale_up, "up")
    w_down, scale_down = _with_scales(w_down, scale_down, "down")
    given = Operands(
        x, w_up, w_down, bias_up, bias_down, scale_up, scale_down, topk_ids, topk_weights
    )
    settings = Settings(activation, **keywords)
    if place_of(x, "x") is None:
        result = forward(given, settings)[0]
    else:
        result = calls.pytorch.experts.call(given, settings)
    if out is None:
        return result
    if (tuple(out.shape), out.dtype) != (tuple(result.shape), result.dtype):
        raise ValueError(f"out must be like x, but is {dtype_name(out)} of {list(out.shape)}")
    out[...] = result
    return out


def sizes_of(given: Operands) -> tuple[int, int, int, int, int]:
    """Checks the operands. Returns the tokens, top k, experts, and the hidden and inner widths."""
    x, up, down, bias_up, bias_down, *_, ids, weights = given
    for name, each, rank in zip(given._fields, given, (2, 3, 3, 2, 2, 3, 3, 2, 2), strict=True):
        is_optional = name.startswith(("bias", "scale"))
        if getattr(each, "ndim", None) != rank and not (each is None and is_optional):
            raise ValueError(f"{name} must be an array with {rank} axes")
    (tokens, hidden), top_k, (experts, _, inner) = x.shape, ids.shape[1], down.shape
    own = dtype_name(down if is_fp8(down) else x)
    for name, each, shape, types in (
        ("x", x, (tokens, hidden), _FLOATS),
        ("w_down", down, (experts, hidden, inner), (own,)),
        ("w_up", up, (experts, 2 * inner, hidden), (own,)),
        ("bias_up", bias_up, (experts, 2 * inner), _FLOATS),
        ("bias_down", bias_down, (experts, hidden), _FLOATS),
        ("topk_ids", ids, (tokens, top_k), ("int32", "int64")),
        ("topk_weights", weights, (tokens, top_k), _FLOATS),
    ):
        if each is not None and tuple(each.shape) != shape:
            raise ValueError(f"{name} is {list(each.shape)}, but the others need {list(shape)}")
        if not isinstance(each, Weight | None) and dtype_name(each) not in types:
            raise TypeError(f"{name} is {dtype_name(each)}, but must be {' or '.join(types)}")
    return tokens, top_k, experts, hidden, inner


def is_fp8(weight: Any) -> bool:
    return not isinstance(weight, Weight) and dtype_name(weight) in E4M3


def scale_block(given: Operands) -> int:
    """Checks the weights' scales. Returns 128 if they are for blocks, and otherwise 0."""
    fitting = {0, BLOCK}
    for name in ("up", "down"):
        weight, scale = getattr(given, f"w_{name}"), getattr(given, f"scale_{name}")
        if scale is None:
            continue
        if not is_fp8(weight) or dtype_name(scale) not in _FLOATS:
            raise TypeError(f"scale_{name} must be f16, bf16 or f32, and w_{name} plain fp8")
        experts, n, k = weight.shape
        forms = {0: (experts, n, 1), BLOCK: (experts, math.ceil(n / BLOCK), math.ceil(k / BLOCK))}
        own = {block for block, shape in forms.items() if broadcasts(scale.shape, shape)}
        if not own:
            raise ValueError(
                f"scale_{name} is {list(scale.shape)}, but must be {[experts, 1, 1]}, "
                f"{list(forms[0])} for rows, or {list(forms[BLOCK])} for blocks"
            )
        fitting &= own
    if not fitting:
        raise ValueError("scale_up and scale_down must both be for rows, or both for blocks")
    return min(fitting)


def forward(
    given: Operands,
    settings: Settings,
    keeps: bool = False,
    remember: Callable[[_native.Device, _native.Layer], None] | None = None,
) -> tuple[Array, ...]:
    """Returns the result and, if it `keeps` them, the routing and preactivation.

    `remember` gets the call if it has copied no operand, and so can be run again on others.
    """
    tokens, top_k, experts, _, inner = sizes = sizes_of(given)
    factor = given.w_up if is_fp8(given.w_up) else given.x  # its type picks the default simulator
    device, arrays = place(factor, Options(arch=settings.arch, device=settings.device))
    dtype, kept = dtype_name(given.x), (None, None)
    if keeps:
        routing = arrays.empty((experts + 2 * tokens * top_k,), "int32")
        kept = routing, arrays.empty((tokens * top_k, 2 * inner), dtype)
    out = arrays.empty(tuple(given.x.shape), dtype)
    written = [_fields(arrays, each, "out", written=True) for each in (*kept, out)]
    native = _run(device, arrays, sizes, given, written, settings)
    if remember and not arrays.copies:
        remember(*native)
    return out, *kept


def backward(
    given: Operands, settings: Settings, kept: tuple[Array, ...], gradients: tuple[Array, ...]
) -> None:
    """`gradients` are those of gemmsmith_gradients, in order. The first is read."""
    device, arrays = place(given.x, Options(arch=settings.arch, device=settings.device))
    names = ("routing", "preactivation", "gradient", "x", "w_up", "w_down", "weights", "gradient")
    rest = [_fields(arrays, *each) for each in zip((*kept, *gradients), names, strict=True)]
    _run(device, arrays, sizes_of(given), given, rest, settings)


def _with_scales(weight: Any, scale: Array, name: str) -> tuple[Any, Array]:
    """An array or a quantised Weight, and its scales with three axes."""
    if hasattr(scale, "ndim"):
        scale = scale[(..., *(None,) * (3 - scale.ndim))]
    if not isinstance(weight, Weight):
        return weight, scale
    if weight.columns is not None:
        raise TypeError(f"w_{name} is in act-order, which moe does not take")
    if weight.scales is not None:
        if scale is not None:
            raise ValueError(f"w_{name} has its own scales, and takes no scale_{name}")
        scale = weight.scales.mT
    if weight.format is None:
        return weight.data, scale
    return weight.mT if weight.is_transposed else weight, scale


def _scale_fields(arrays: Arrays, view: View) -> "_native.Operand":
    """In f32, as the scales of a B. An axis of one value repeats."""
    if view.dtype != "float32":
        view = arrays.view_of_copy(arrays.convert(view.array, view.dtype, "float32"), view.name)
    pairs = zip(view.shape, view.strides, strict=True)
    batch, by_n, by_k = (stride if size > 1 else 0 for size, stride in pairs)
    if min(batch, by_n, by_k) < 0 or min(by_n, by_k) > 1:
        return _scale_fields(arrays, arrays.dense(view, view.shape))
    return view.address, 0, batch, by_k, by_n


def _fields(arrays: Arrays, array: Any, name: str, written: bool = False) -> "_native.Operand":
    """An operand as experts.cpp takes it. The experts' weights become the B of their products."""
    if array is None:
        return _ABSENT
    if isinstance(array, Weight):
        return arrays.view(array.data, name).address, array.matrix
    view = arrays.view(array, name, written)
    if name.startswith("scale"):
        return _scale_fields(arrays, view)
    *_, rows, columns = 1, *view.shape
    batch, row_stride, column_stride = (0, 0, *view.strides)[-3:]
    # The stride of a single row or column means nothing.
    row_stride = row_stride if rows > 1 else columns
    by_rows = (column_stride == 1 or columns == 1) and row_stride >= columns
    if name in ("w_up", "w_down"):
        column_stride = column_stride if columns > 1 else rows
        by_columns = row_stride == 1 and column_stride >= rows
        if batch >= 0 and (by_rows or by_columns):
            strides = (column_stride, 1) if by_columns else (1, row_stride)
            return view.address, _native.DTYPES[view.dtype], batch, *strides
    elif by_rows and (row_stride == columns or not name.startswith("topk")):
        return view.address, _native.DTYPES.get(view.dtype, 0), 0, row_stride, 1
    if 0 in view.shape:
        return view.address, _native.DTYPES.get(view.dtype, 0), 0, 0, 1
    arrays.copies += 1
    return _fields(arrays, arrays.dense(view, view.shape).array, name)


@functools.lru_cache(64)
def _epilogue(activation: str, interleaved: bool, alpha: float, limit: float) -> Epilogue | None:
    """None if the runtime needs no expression, or if the gate takes a launch of its own."""
    expression = GATES[activation]
    if expression is None or interleaved:
        return None
    with contextlib.suppress(ConfigError):  # an expression cannot hold an infinite limit
        return Epilogue(activation, expression.format(alpha=alpha, limit=limit))
    return None


def _run(
    device: Device,
    arrays: Arrays,
    sizes: tuple[int, ...],
    given: Operands,
    rest: list["_native.Operand"],
    settings: Settings,
) -> tuple[_native.Device, _native.Layer]:
    formats = {each.format for each in given[1:3] if isinstance(each, Weight)}
    if len(formats) > 1:
        raise TypeError("w_up and w_down must not be quantised to different formats")
    gate, block = tuple(GATES).index(settings.activation), scale_block(given)
    constants = bool(settings.interleaved), float(settings.alpha), float(settings.limit)
    epilogue = _epilogue(settings.activation, *constants)
    layer = _native.Layer(
        sizes,
        [_fields(arrays, *each) for each in zip(given, given._fields, strict=True)] + rest,
        (gate, *constants),
        epilogue.definition if epilogue else "",
        block,
        positive(settings.max_compute_units, "max_compute_units"),
        bool(settings.batch_invariant),
    )

    def launch() -> None:
        size = layer.workspace_size(device.native)
        workspace = arrays.view(arrays.workspace(size), "workspace")
        layer.run(device.native, workspace.address, size, arrays.stream())

    fusion = Fusion(epilogue or SWIGLU, "blocks" if block else None, next(iter(formats), None))
    device = device.serving(layer.workspace_size, fusion)
    try:
        launch()
    except _native.NotBuiltError:
        device.build_relatives(layer.kernels, _HELPERS + ("quantise_experts",) * is_fp8(given.w_up))
        launch()
    arrays.finish()
    return device.native, layer
