"""A call's derivatives. They are made of calls, so they have derivatives too."""

import math
from typing import Any

import torch
from torch import Tensor

from gemmsmith import calls
from gemmsmith.calls import device, problem, scales
from gemmsmith.calls.options import Options, place_of
from gemmsmith.calls.pytorch import activations, operators

Arguments = dict[str, Any]  # by name; a tensor that no gradient needs is None
Layouts = dict[str, Any]  # each tensor's shape, strides and type, and whether it needs a gradient

HOW = ("arch", "device", "atomic", "max_compute_units", "batch_invariant", "precision")
FLUSH_F16 = ("gfx90a",)  # its matrix instructions flush subnormals, as small gradients often are
_CARRIED = frozenset((*HOW, "alpha", "scale_a", "scale_b"))  # into the backward products
_SCALES = ("scale_a", "scale_b")


def backward(
    given: Arguments, layouts: Layouts, gradient: Any, of_preactivation: Any = None
) -> dict[str, Tensor]:
    results = {}
    if gradient is not None and (given.get("scale_out") is not None or "activation" in given):
        x, activation = given.get("preactivation"), given.get("activation")
        if _needs(layouts, "scale_out"):
            terms = gradient.float() * activations.apply(activation, x)
            results["scale_out"] = _reduced(given, layouts, "scale_out", terms)
        if given.get("scale_out") is not None:
            gradient = gradient.float() * _spread(given, layouts, "scale_out")
        gradient = activations.backward(activation, gradient, x)
    if of_preactivation is not None:
        gradient = of_preactivation if gradient is None else gradient + of_preactivation
    if gradient is not None:
        results |= _of_factors(given, layouts, gradient)
        if len(layouts) > 2:
            results |= _of_terms(given, layouts, gradient)
    return results


def _of_factors(given: Arguments, layouts: Layouts, gradient: Tensor) -> dict[str, Tensor]:
    """The gradients of A and B, each in its tensor's layout, which spares autograd a copy."""
    (a_shape, a_strides, own, needs_a), (b_shape, b_strides, _, needs_b) = (
        layouts["a"],
        layouts["b"],
    )
    if not (needs_a or needs_b):
        return {}
    a, b, offsets = given["a"], given["b"], given.get("offsets")
    options = {name: given[name] for name in _CARRIED & given.keys()}
    if "weights" in given:  # the product runs along N, so it takes a dequantised copy
        b = operators.dequantized(b, given["weights"], own, given)
    for name in _SCALES:
        if name in layouts:
            gradient = gradient.float() * _spread(given, layouts, name)
            del options[name]
    dtype = _backward_dtype(given, own, gradient)
    if gradient.dtype != dtype:
        gradient = gradient.to(dtype)
    gradient = readable(gradient)

    def product(x: Tensor, y: Tensor, d: Tensor, shape: Any, by_columns: bool) -> Tensor:
        is_summed = offsets is None and d.ndim > 2 and d.shape[:-2] != shape[:-2]  # over a batch
        out_dtype = _wide(own) if is_summed else own
        if dtype != own:
            x, y = x.to(dtype), y.to(dtype)
        keywords = options if out_dtype == dtype else {**options, "out_dtype": out_dtype}
        result = calls.pytorch.call_uncast(x, y, None, offsets, keywords)
        result = result.mT if by_columns else result
        return result.sum_to_size(shape) if is_summed else result

    results, is_ragged_k = {}, offsets is not None and len(b_shape) == 2
    if needs_a:  # the ragged axis must be the rows of the result
        if is_ragged_k or (offsets is None and a_strides[-2] == 1 < a_strides[-1]):
            results["a"] = product(b, gradient.mT, gradient, a_shape, True)
        else:
            results["a"] = product(gradient, b.mT, gradient, a_shape, False)
    if needs_b:
        d, shape = gradient, b_shape
        is_shared = len(b_shape) == 2 or all(size == 1 for size in b_shape[:-2])
        if is_shared and len(a_shape) > 2 and _can_flatten(a) and _can_flatten(d):
            # A weight that the batch shares gets one product, over all of its rows.
            a, d, shape = as_matrix(a), as_matrix(d), b_shape[-2:]
        if not is_ragged_k and b_strides[-2] < b_strides[-1]:
            results["b"] = product(d.mT, a, d, shape, True)
        else:
            results["b"] = product(a.mT, d, d, shape, False)
        if len(shape) != len(b_shape):
            results["b"] = results["b"].expand(b_shape)
    return results


def readable(gradient: Tensor) -> Tensor:
    """Copies an expanded gradient, as that of a sum is, once instead of in each product."""
    is_readable = gradient.is_contiguous() or 1 in gradient.stride()[-2:]
    return gradient if is_readable else gradient.contiguous()


def as_matrix(x: Tensor) -> Tensor:
    """All of its rows. Autograd's batched gradients have no rule for `flatten`."""
    return x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def _can_flatten(x: Tensor) -> bool:
    """A DTensor cannot merge a sharded axis into the one before it."""
    return type(x) is Tensor or not any(
        0 < getattr(each, "dim", 0) < x.ndim - 1 for each in getattr(x, "placements", ())
    )


def _of_terms(given: Arguments, layouts: Layouts, gradient: Tensor) -> dict[str, Tensor]:
    results = {}
    if _needs(layouts, "bias"):
        results["bias"] = _reduced(given, layouts, "bias", gradient)
    if _needs(layouts, "c"):
        beta = given.get("beta", 1)
        if isinstance(beta, Tensor) or beta != 1:
            wide = _wide(gradient.dtype)
            results["c"] = _scalar(beta) * _summed(gradient, layouts["c"][0], wide).to(wide)
        else:
            results["c"] = _reduced(given, layouts, "c", gradient)
    for name in ("alpha", "beta", *_SCALES):  # each multiplies a term, which is found without it
        if _needs(layouts, name):
            term = given["c"] if name == "beta" else _product(given, **{name: None})
            total = _reduced(given, layouts, name, gradient.to(_wide(gradient.dtype)) * term)
            results[name] = total.to(given[name].device)  # alpha and beta may be on the CPU
    return results


def tangent(given: Arguments, layouts: Layouts, tangents: dict[str, Tensor]) -> Any:
    """Before the activation, the result is linear in each tensor, so each tangent adds a term."""
    terms = []
    for name, value in tangents.items():
        changed = {name: value.to(given[name].dtype)}
        if name in ("c", "beta", "bias"):
            others = {"c": None, "beta": None} if name == "bias" else {"bias": None}
            terms.append(_linear(given, alpha=0.0, **others, **changed))
        elif name != "scale_out":
            terms.append(_product(given, **changed))
    x, activation = given.get("preactivation"), given.get("activation")
    linear = sum(terms[1:], terms[0]) if terms else torch.zeros_like(x)
    result = activations.tangent(activation, linear, x)
    if "scale_out" in given:
        result = result * _spread(given, layouts, "scale_out")
    if "scale_out" in tangents:
        scale = _spread(given | {"scale_out": tangents["scale_out"]}, layouts, "scale_out")
        result = result + scale * activations.apply(activation, x)
    result = result.to(given["out_dtype"])
    return result if x is None else (result, linear.to(x.dtype))


def _linear(given: Arguments, **changes: Any) -> Any:
    """The call up to its activation, in f32 or f64. A change to None leaves that argument out."""
    names = (*_CARRIED, "a", "b", "c", "offsets", "beta", "bias")
    arguments: Arguments = {name: given.get(name) for name in names} | changes
    a, b, c, offsets = (arguments.pop(name) for name in ("a", "b", "c", "offsets"))
    options = {name: x for name, x in arguments.items() if x is not None}
    b = operators.factor_b(b, given.get("weights"))
    return calls.pytorch.call_uncast(a, b, c, offsets, options | {"out_dtype": _wide(a.dtype)})


def _product(given: Arguments, **changes: Any) -> Any:
    return _linear(given, c=None, beta=None, bias=None, **changes)


def _wide(dtype: torch.dtype) -> torch.dtype:
    """The type in which values of this one are summed."""
    return torch.float64 if dtype == torch.float64 else torch.float32


def _needs(layouts: Layouts, name: str) -> bool:
    return name in layouts and layouts[name][-1]


def _scalar(factor: Any) -> Any:
    """PyTorch lets a tensor without axes be on the CPU."""
    return factor.reshape(()) if isinstance(factor, Tensor) else factor


def _backward_dtype(given: Arguments, dtype: torch.dtype, gradient: Tensor) -> torch.dtype:
    """The input type of the backward GEMMs. `dtype` is that of the forward operands."""
    if dtype != torch.float16:
        return dtype
    if gradient.dtype != dtype:  # it may be outside f16's range
        return torch.float32
    return torch.bfloat16 if _flushes_f16(given, gradient) else dtype


def _flushes_f16(given: Arguments, gradient: Tensor) -> bool:
    which = gradient.get_device()
    if which < 0:
        named = Options(device=given.get("device")).which
        which = device.choose(place_of(gradient), "float16", named, given.get("arch"))
    return device.architecture_of(which).name in FLUSH_F16


def _lined_up(layouts: Layouts, name: str) -> tuple[int, ...]:
    """The shape in which a tensor broadcasts to the result, with a first axis for any groups."""
    shape = tuple(layouts[name][0])
    if name in _SCALES:
        a, b = layouts["a"][0], layouts["b"][0]
        grouping = problem.BATCH if "offsets" not in layouts else _ragged(layouts)
        groups = layouts["offsets"][0][0] if "offsets" in layouts else -1
        batch, _ = problem.shapes(a, b, grouping, groups)
        axes = scales.axes_of_vector(name, shape, a if name == "scale_a" else b, batch)
        return scales.padded(shape, *axes)
    if name in ("alpha", "beta"):
        return ()
    return (shape[0], 1, shape[1]) if name == "bias" and len(shape) == 2 else shape


def _ragged(layouts: Layouts) -> int:
    return problem.RAGGED_M if len(layouts["b"][0]) == 3 else problem.RAGGED_K


def _varies_by_rows(layouts: Layouts, shape: tuple[int, ...]) -> bool:
    """Whether the groups divide the rows, and each has its own values in a tensor of this shape."""
    is_ragged_m = "offsets" in layouts and _ragged(layouts) == problem.RAGGED_M
    return is_ragged_m and len(shape) == 3 and shape[0] != 1


def _ends(given: Arguments, layouts: Layouts) -> Tensor:
    """Rows past the last offset count as the last group's."""
    offsets = given["offsets"]
    return torch.cat([offsets[:-1], torch.full_like(offsets[-1:], layouts["a"][0][0])])


def _groups_and_rows(given: Arguments, layouts: Layouts) -> tuple[Tensor, Tensor]:
    ends = _ends(given, layouts)
    rows = torch.arange(layouts["a"][0][0], dtype=ends.dtype, device=ends.device)
    return torch.searchsorted(ends, rows, right=True), rows.long()


def _spread(given: Arguments, layouts: Layouts, name: str) -> Any:
    """A scale that broadcasts to the result, and adds no axis to it."""
    if name not in layouts:
        return given[name]
    scale = given[name].float().reshape(_lined_up(layouts, name))
    if _varies_by_rows(layouts, scale.shape):
        groups, rows = _groups_and_rows(given, layouts)
        return scale[groups, rows % scale.shape[1]]
    return scale[0] if scale.ndim == 3 and scale.shape[0] == 1 else scale


def _reduced(given: Arguments, layouts: Layouts, name: str, terms: Tensor) -> Tensor:
    """Sums over the elements of the result that share an element of this tensor."""
    (own, _, dtype, _), shape = layouts[name], _lined_up(layouts, name)
    if _varies_by_rows(layouts, shape) and shape[1] != 1:
        sums = terms.sum(-1, keepdim=True)
        terms = sums.new_zeros(shape).index_put(_groups_and_rows(given, layouts), sums)
    elif _varies_by_rows(layouts, shape):
        is_flushed = terms.dtype == torch.float16 and _flushes_f16(given, terms)
        terms = terms.float() if is_flushed else terms
        how = {name: given[name] for name in HOW if name in given}
        ones = terms.new_ones(terms.shape[0], 1).mT
        terms = _product(how, a=ones, b=terms, offsets=_ends(given, layouts))
    result = _summed(terms, shape, dtype if dtype == terms.dtype else _wide(terms.dtype))
    return result if result.shape == own else result.reshape(own)


def _summed(terms: Tensor, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    """Like `sum_to_size`. PyTorch accumulates in f32 for any `dtype`, and rounds once."""
    extra = terms.ndim - len(shape)
    sizes = terms.shape
    axes = [i for i, size in enumerate(sizes) if i < extra or size != shape[i - extra]]
    result = terms.sum(axes, dtype=dtype) if axes else terms
    return result if result.shape == shape else result.reshape(shape)
