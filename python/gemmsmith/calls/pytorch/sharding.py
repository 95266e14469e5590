"""How DTensor may shard the operators: along a batch axis, M, N or K."""

from typing import Any

from torch.distributed.tensor import DTensor, Partial, Replicate, Shard
from torch.distributed.tensor._dtensor_spec import DTensorSpec
from torch.distributed.tensor.experimental import register_sharding

from gemmsmith.calls.pytorch import operators

# The last axes of each tensor. Those before them are batch axes, numbered from the last.
_AXES = {"a": "mk", "b": "kn", "c": "mn", "bias": "n", "alpha_tensor": "", "beta_tensor": ""}


def _strategies(outputs: int, *arguments: Any) -> list[tuple[list[Any], list[Any]]]:
    given = operators.by_name(arguments)
    shapes = {name: x.shape for name, x in given.items() if isinstance(x, DTensorSpec)}
    strategies = [([Replicate()] * outputs, [Replicate()] * len(shapes))]
    if (
        not shapes.keys() <= _AXES.keys()
        or len(shapes.get("bias", ())) > 1
        or given.get("epilogue")
        or given.get("weights")
    ):
        return strategies

    def placement(shape: tuple[int, ...], last: str, axis: int | str) -> Any:
        """An axis of size 1 broadcasts, so it stays whole."""
        axes = [*range(len(shape) - len(last), 0, -1), *last][-len(shape) :] if shape else []
        is_split = axis in axes and shape[axes.index(axis)] != 1
        return Shard(axes.index(axis)) if is_split else Replicate()

    rank = max(len(shapes["a"]), len(shapes["b"]))
    axes: list[int | str] = [*range(rank - 2, 0, -1), "m", "n", "k"]
    for index, axis in enumerate(axes):
        inputs = {name: placement(shape, _AXES[name], axis) for name, shape in shapes.items()}
        if not (inputs["a"].is_shard() or inputs["b"].is_shard()):
            continue
        if axis == "k" and not given["activation"]:  # each rank adds its part of c and the bias
            inputs |= {name: Partial() for name in ("c", "bias") if name in inputs}
            strategies.append(([Partial()] * outputs, [*inputs.values()]))
        elif axis != "k" and (axis, given["activation"]) != ("n", "swiglu"):
            strategies.append(([Shard(index)] * outputs, [*inputs.values()]))
    return strategies


for _outputs, _operator in enumerate((operators.GEMM, operators.KEEPING), 1):
    register_sharding(_operator)(lambda *x, outputs=_outputs: _strategies(outputs, *x))
    # DTensor's cache would otherwise not tell calls apart by their activation.
    DTensor._op_dispatcher.sharding_propagator.op_to_schema_info[_operator].static_argnum = 0
