"""Runs a call on tensors eagerly. A call of a known form skips Python's checks; see replays.cpp."""

from collections.abc import Callable
from typing import Any

import torch
from torch.autograd import forward_ad
from torch.autograd.graph import increment_version
from torch.utils._device import DeviceContext

from gemmsmith import _native, calls
from gemmsmith.calls import api, problem
from gemmsmith.calls.prepared import Options, Prepared
from gemmsmith.calls.pytorch.tensors import Tensors
from gemmsmith.calls.weights.weight import Weight

FLOATS = (torch.float16, torch.bfloat16, torch.float32)  # those of layers, which autocast casts
_NUMBERS = {("scale_out", float): torch.float32, ("zero_a", int): torch.int32}
PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)
# Each tells whether something is active that must see every operator, even on plain tensors.
_TRACERS = (
    torch._C._len_torch_dispatch_stack,
    torch._C._is_tracing,
    torch._C._are_functorch_transforms_active,
)
# On some ROCm builds, DLPack's current stream is not PyTorch's.
_raw_stream = torch._C._cuda_getCurrentRawStream if torch.version.hip else None
_has_exchange = hasattr(torch.Tensor, "__dlpack_c_exchange_api__")  # from PyTorch 2.10
TORCH = _native.Torch(torch, _TRACERS, _raw_stream) if _has_exchange else None
_replays = _native.Replays(TORCH, Tensors.precision) if TORCH else None
if _replays:
    _replays.answer_for(api.gemm)

# Runs a call and records it for autograd, or returns None: if the call's form is new, if it needs
# gradients and is no plain layer, or for the reasons in its flags.
replay: Callable[..., Any] = _replays.run if _replays else lambda *arguments: None
UNLESS_WATCHED = 1  # by a tracer, a mode or a profiler; without it, autograd has seen the call too
UNLESS_CAST = 2  # by autocast
AS_GIVEN = UNLESS_WATCHED | UNLESS_CAST
# These spare a view, which costs a microsecond. With the second, each row of a meets one of b.
TRANSPOSE_B, TRANSPOSE_A = 4, 8


def is_traced() -> bool:
    """Whether a tracer, a transform, a dispatch mode or forward-mode autograd is active."""
    return forward_ad._current_level >= 0 or any(is_active() for is_active in _TRACERS)


def is_seen(tensors: list[torch.Tensor]) -> bool:
    """Whether a call on these must go through an operator."""
    return is_traced() or _has_function_mode() or not all(map(_is_plain, tensors))


def _is_plain(x: torch.Tensor) -> bool:
    """Whether it is a tensor with memory of its own, which autograd's gradients may lack."""
    functorch = torch._C._functorch
    is_wrapped = functorch.is_legacy_batchedtensor(x) or functorch.is_functorch_wrapped_tensor(x)
    return type(x) in PLAIN_TYPES and not (is_wrapped or x.is_meta or x._is_zerotensor())


def _has_function_mode() -> bool:
    """Whether a torch function mode is active, other than the default-device one."""
    modes = torch.overrides._get_current_function_mode_stack()
    return any(type(mode) is not DeviceContext for mode in modes)


def run(a: Any, b: Any, c: Any, offsets: Any, options: dict[str, Any]) -> Any:
    """Runs a call that autograd, tracers, modes and profilers have already seen."""
    if isinstance(a, torch.Tensor) and options.get("out") is None:  # which a copy might overlap
        options = {name: _as_read(name, value, a) for name, value in options.items()}
    view, key = as_replayed(b, options)
    result = replay(a, view, c, offsets, key, 0)
    return _run_first(a, b, c, offsets, options) if result is None else result


def _as_read(name: str, value: Any, a: torch.Tensor) -> Any:
    """Converts a scale or a zero point here, since a call that does so itself is not replayed."""
    if isinstance(value, torch.Tensor):
        return value.float() if name.startswith("scale") and value.dtype in FLOATS else value
    dtype = _NUMBERS.get((name, type(value)))
    return value if dtype is None else a.new_full((), value, dtype=dtype)


def run_keeping(a: Any, b: Any, c: Any, offsets: Any, options: dict[str, Any]) -> tuple[Any, Any]:
    """Returns the result, and what its activation was given."""
    kept = new_preactivation(a, b, offsets, options)
    return run(a, b, c, offsets, {**options, "preactivation": kept}), kept


def new_preactivation(a: Any, b: Any, offsets: Any, options: dict[str, Any]) -> Any:
    """It has the operands' type, as PyTorch would store it, unless the result's range differs."""
    is_usual = options.get("out_dtype") in (None, a.dtype) and options.get("scale_out") is None
    _, shape = problem.shapes_of(a, b, offsets)
    return a.new_empty(shape, dtype=a.dtype if is_usual else torch.float32)


def as_replayed(b: Any, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    if type(b) is not Weight or not isinstance(b.data, torch.Tensor):
        return b, options
    view, key = b.replayed
    return view, options | key


def _run_first(a: Any, b: Any, c: Any, offsets: Any, options: dict[str, Any]) -> Any:
    given = Options(**options)
    prepared = Prepared(a, b, c, offsets, given)
    result = prepared.run()
    if options.get("out") is not None:  # autograd must notice if it had saved the old values
        increment_version(result)
    b, options = as_replayed(b, options)
    named = {"a": a, "b": b, "c": c}
    for name, value in options.items():  # in the order in which replays.cpp reads them
        is_inputs = name == "inputs" and value
        named |= (
            zip(given.input_keywords(), value.values(), strict=True) if is_inputs else {name: value}
        )
    named.pop("rows", None)  # like the offsets, they are no operand of a problem
    names = [name for name, value in named.items() if isinstance(value, torch.Tensor)]
    # The value of a tensor that is no operand, such as alpha, may change.
    if _replays and prepared.uses_arrays_in_place and set(names) <= set(problem.KEYWORDS):
        roles = [prepared.problems[0].roles[name] for name in (*names, "out")]
        native = prepared.device.native, prepared.call
        kept = native, [x for name, x in named.items() if name not in names]
        parts = given.formula.gated_parts if given.formula else 1
        layer = calls.pytorch.layer.recorder(named, offsets, prepared.device)
        is_cleared = problem.grouping_of(a, b, offsets) == problem.MASKED and given.out is None
        allocate = allocator(a.device, is_cleared)
        form = _native.Form(*native, roles, parts, allocate, result.dtype, layer, kept)
        _replays.remember(a, b, c, offsets, options, form)
    return result


def allocator(device: torch.device, clears: bool = False) -> Callable[..., Any]:
    if not clears and device.type == "cuda" and device.index == torch.cuda.current_device():
        # What Inductor's code calls: half the time of torch.empty, but only for the current device.
        return torch._C._dynamo.guards._empty_strided_cuda  # type: ignore[no-any-return]
    new = torch.zeros if clears else torch.empty
    return lambda shape, _, dtype: new(shape, dtype=dtype, device=device)
