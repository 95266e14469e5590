"""`moe` on tensors: an operator for each pass, which autograd and tracers see."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.compiler import is_dynamo_compiling

from gemmsmith import _native, calls
from gemmsmith.calls import experts
from gemmsmith.calls.experts import Operands, Settings
from gemmsmith.calls.pytorch import autocast, eager, operators
from gemmsmith.calls.weights.weight import Weight

_TENSORS = (
    "Tensor x, Tensor w_up, Tensor w_down, Tensor? bias_up, Tensor? bias_down, Tensor? scale_up, "
    "Tensor? scale_down, Tensor topk_ids, Tensor topk_weights"
)
# With the descriptions of quantised weights. A library and an architecture stand for a Device.
_SETTINGS = (
    "str? up_format, str? down_format, str activation, bool interleaved, float alpha, float limit, "
    "bool batch_invariant, int? max_compute_units, str? arch, str? library"
)
_COUNT = len(Operands._fields)
_replays = _native.LayerReplays(eager.TORCH) if eager.TORCH else None


def call(given: Operands, settings: Settings) -> Any:
    if _replays and not is_dynamo_compiling():
        result = _replays.run(_as_replayed(given, settings), eager.AS_GIVEN)
        if result is not None:
            return result
    if is_dynamo_compiling() or torch._C._is_any_autocast_enabled():
        given = Operands._make((*map(autocast.cast, given[:3]), *given[3:]))
    tensors = [each.data if isinstance(each, Weight) else each for each in given]
    for name, each in zip(given._fields, tensors, strict=True):
        if not isinstance(each, Tensor | None):
            raise TypeError(f"{name} must be a tensor like x, not {type(each).__name__}")
    present = [each for each in tensors if each is not None]
    keeps = torch.is_grad_enabled() and any(each.requires_grad for each in present)
    for name in ("w_up", "w_down", "scale_up", "scale_down") if keeps else ():
        each = getattr(given, name)
        if getattr(each, "requires_grad", False) and ("scale" in name or experts.is_fp8(each)):
            raise TypeError(f"{name} requires a gradient, which fp8 weights and their scales lack")
    if not is_dynamo_compiling() and torch.autograd.forward_ad._current_level >= 0:
        raise TypeError("moe has no forward-mode derivatives")
    if not (keeps or is_dynamo_compiling() or eager.is_seen(present)):
        return _infer(given, settings)
    formats = (each.description if isinstance(each, Weight) else None for each in given[1:3])
    arch, library = operators.arch_and_library(settings.device, settings.arch)
    gate = settings.activation, settings.interleaved, float(settings.alpha), float(settings.limit)
    how = settings.batch_invariant, settings.max_compute_units, arch, library
    return torch.ops.gemmsmith.moe(*tensors, *formats, *gate, *how, keeps)[0]


def _as_replayed(given: Operands, settings: Settings) -> tuple[Any, ...]:
    x, *weights = given[:3]
    data = [each.data if type(each) is Weight else each for each in weights]
    formats = [each.description if type(each) is Weight else None for each in weights]
    return x, *data, *given[3:], *formats, *settings


def _infer(given: Operands, settings: Settings) -> Any:
    """Runs a forward pass that keeps nothing, and that autograd and tracers have already seen."""
    key = _as_replayed(given, settings)

    def remember(device: _native.Device, layer: _native.Layer) -> None:
        if _replays:
            allocate, kept = eager.allocator(given.x.device), (device, layer, key[_COUNT:])
            _replays.remember(key, device, layer, allocate, given.x.dtype, kept)

    result = _replays.run(key, 0) if _replays else None
    return experts.forward(given, settings, remember=remember)[0] if result is None else result


def _unpacked(arguments: tuple[Any, ...]) -> tuple[Operands, Settings]:
    x, w_up, w_down, *rest = arguments[:_COUNT]
    up_format, down_format, *settings, library = arguments[_COUNT : _COUNT + 10]
    weights = (
        Weight.described(data, format).mT if format else data
        for data, format in ((w_up, up_format), (w_down, down_format))
    )
    own = operators.device_of(x, settings[-1], library)
    return Operands(x, *weights, *rest), Settings._make((*settings, own))


def _forward(*arguments: Any) -> tuple[Tensor, ...]:
    if arguments[-1]:
        return experts.forward(*_unpacked(arguments), keeps=True)
    return _infer(*_unpacked(arguments)), *_kept(arguments)


def _kept(arguments: tuple[Any, ...]) -> tuple[Tensor, Tensor]:
    given, keeps = _unpacked(arguments)[0], int(arguments[-1])
    tokens, top_k, count, _, inner = experts.sizes_of(given)
    routing = given.x.new_empty(keeps * (count + 2 * tokens * top_k), dtype=torch.int32)
    return routing, given.x.new_empty(keeps * tokens * top_k, 2 * inner)


def _new_gradients(*arguments: Any, scratch: Tensor | None = None) -> list[Tensor]:
    """Of x, both weights, the routing weights and the preactivation. Unwanted ones are empty."""
    x, w_up, w_down, *_, weights = arguments[:_COUNT]
    _, preactivation, _, wanted = arguments[-4:]
    gradients: list[Callable[[], Tensor]] = [
        lambda: x.new_empty(x.shape),
        lambda: _like(w_up),
        lambda: _like(w_down),
        lambda: x.new_empty(weights.shape, dtype=torch.float32),
        lambda: x.new_empty(preactivation.shape) if scratch is None else scratch,
    ]
    return [new() if each else x.new_empty(0) for new, each in zip(gradients, wanted, strict=True)]


def _like(weight: Tensor) -> Tensor:
    """In the weight's own layout, which spares autograd a copy."""
    by_columns = weight.stride(-1) > weight.stride(-2)
    return weight.new_empty(weight.mT.shape).mT if by_columns else weight.new_empty(weight.shape)


def _dequantised(weight: Any, scale: Tensor | None, given: Operands, settings: Settings) -> Any:
    if isinstance(weight, Weight):
        return weight.dequantize(given.x.dtype, arch=settings.arch, device=settings.device)
    if scale is None:
        return weight.to(given.x.dtype)
    block = experts.scale_block(given) or 1
    for axis in (1, 2):
        if scale.shape[axis] > 1:
            scale = scale.repeat_interleave(block, axis).narrow(axis, 0, weight.shape[axis])
    return weight.float().mul_(scale).to(given.x.dtype)


def _backward(*arguments: Any, scratch: Tensor | None = None) -> list[Tensor]:
    """The preactivation's gradient goes to `scratch`, if there is one, and not to new memory."""
    given, settings = _unpacked(arguments)
    *kept, of_out, wanted = arguments[-4:]
    dense = given._replace(
        w_up=_dequantised(given.w_up, given.scale_up, given, settings),
        w_down=_dequantised(given.w_down, given.scale_down, given, settings),
        scale_up=None,
        scale_down=None,
    )
    gradients = _new_gradients(*arguments, scratch=scratch)
    *written, last = (x if each else None for x, each in zip(gradients, wanted, strict=True))
    written.append(last if scratch is None else scratch)
    experts.backward(dense, settings, tuple(kept), (of_out, *written))
    return gradients


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    ctx.save_for_backward(*inputs[:_COUNT], *output[1:])
    ctx.mark_non_differentiable(*output[1:])
    ctx.set_materialize_grads(False)
    ctx.settings = inputs[_COUNT:-1]


def _may_overwrite(arguments: tuple[Any, ...]) -> bool:
    """Whether this pass is the saved tensors' last use, and nothing must see it as an operator."""
    if is_dynamo_compiling() or eager.is_seen([x for x in arguments if isinstance(x, Tensor)]):
        return False
    autograd = torch._C._autograd
    return not (autograd._get_current_graph_task_keep_graph() or autograd._profiler_enabled())


@once_differentiable  # type: ignore[untyped-decorator]
def _gradients(ctx: Any, of_out: Tensor, *_: Any) -> tuple[Tensor | None, ...]:
    *tensors, routing, preactivation = ctx.saved_tensors
    given, settings = _unpacked((*tensors, *ctx.settings))
    needs = Operands(*ctx.needs_input_grad[:_COUNT])
    wanted = [needs.x, needs.w_up, needs.w_down, needs.topk_weights, needs.bias_up]
    arguments = *tensors, *ctx.settings, routing, preactivation, of_out, wanted
    if _may_overwrite(arguments):
        found = _backward(*arguments, scratch=preactivation)
    else:
        found = torch.ops.gemmsmith.moe_backward(*arguments)
    of_x, of_up, of_down, of_weights, of_preactivation = (
        x if is_wanted else None for x, is_wanted in zip(found, wanted, strict=True)
    )
    count, of_up_bias, of_down_bias = given.w_down.shape[0], None, None
    if of_preactivation is not None:
        ones = of_preactivation.new_ones(len(preactivation), 1).mT
        how = {"arch": settings.arch, "device": settings.device, "out_dtype": torch.float32}
        sums = calls.pytorch.call_uncast(ones, of_preactivation, None, routing[:count], how)
        of_up_bias = sums[:, 0]
    if given.bias_down is not None:  # as small as a router's own products
        chosen = given.topk_ids[..., None] == torch.arange(count, device=of_out.device)
        if needs.bias_down:
            shares = torch.where(chosen, given.topk_weights[..., None].float(), 0).sum(1)
            of_down_bias = shares.T @ of_out.float()
        if of_weights is not None:
            by_expert = of_out.float() @ given.bias_down.float().T
            of_weights = of_weights + torch.where(chosen, by_expert[:, None], 0).sum(-1)
    rest = (None,) * (len(ctx.needs_input_grad) - _COUNT)
    return of_x, of_up, of_down, of_up_bias, of_down_bias, None, None, None, of_weights, *rest


def _define(name: str, signature: str, run: Any, fake: Any) -> None:
    operators.LIBRARY.define(f"{name}({_TENSORS}, {_SETTINGS}, {signature}")
    torch.library.impl(f"gemmsmith::{name}", ("cpu", "cuda"), run, lib=operators.LIBRARY)
    torch.library.register_fake(f"gemmsmith::{name}", fake, lib=operators.LIBRARY)


_define(
    "moe",
    "bool keeps) -> (Tensor, Tensor, Tensor)",
    _forward,
    lambda x, *rest: (x.new_empty(x.shape), *_kept((x, *rest))),
)
_define(
    "moe_backward",
    "Tensor routing, Tensor preactivation, Tensor of_out, bool[] wanted) -> Tensor[]",
    _backward,
    _new_gradients,
)
torch.library.register_autograd(
    "gemmsmith::moe", _gradients, setup_context=_save, lib=operators.LIBRARY
)
