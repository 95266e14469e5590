"""What the columns of a row mean, in our tables and in those of aiter, rocBLAS and hipBLASLt."""

import difflib
import functools
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from gemmsmith.cli.operands import ACTIVATIONS, SCALES, Shape
from gemmsmith_codegen.config import names
from gemmsmith_codegen.errors import ConfigError, unknown

Cells = dict[str, str]

TYPES = (
    *("dtype", "precision", "a_type", "b_type", "q_dtype_a", "q_dtype_w"),
    *("out_dtype", "c_type", "d_type"),
)
_MOE = ("token", "model_dim", "inter_dim", "expert", "topk")
_COLUMNS = (
    *("m", "n", "k", "op", "count", "batch", "ragged_m", "ragged_k", *TYPES, "layout"),
    *("transa", "transb", "lda", "ldb", "ldc", "ldd", "stride_a", "stride_b", "stride_d"),
    *(
        "scales",
        "scale_a",
        "scale_b",
        "scale_ab",
        "weights",
        "activation",
        "bias",
        "beta",
        "grouped_gemm",
    ),
    *(*_MOE, "use_g1u1"),
)
_OTHER_NAMES = {
    "batch": "b batches batch_count batch_size",
    "dtype": "data_type in_dtype input_type input_dtype",
    "a_type": "a_dtype dtype_a",
    "b_type": "b_dtype dtype_b w_dtype weight_dtype",
    "out_dtype": "out_type output_type output_dtype",
    "transa": "transpose_a",
    "transb": "transpose_b",
    "scales": "q_type",
    "activation": "activation_type act_type",
    "bias": "bias_vector",
}
_NAMES = {
    other.replace("_", ""): name
    for name in _COLUMNS
    for other in (name, *_OTHER_NAMES.get(name, "").split())
    if name != "d_type"
}
# Columns that say how a library stores, computes or times a problem, but not what it is.
_INERT = re.compile(
    r"(.*compute?|bias|aux|scale|lib)_?type|compute_input_type.|stride_[ce]|lde|any_stride|alpha"
    r"|scale_?[cd]|scalealpha_vector|amax.*|bias_(source|stride)|activation_arg.|b?preshuffle"
    r"|swizzle_?.|k?split_?k?|doweight_stage1|run_1stage|block_m|tile_[mnk]|cu_num|cus"
    r"|compute_units|flags|flush.*|batch_mode|rotating.*|use_gpu_timer|device|bw|_.*"
)
# Words in the names of labels and measurements.
_LABELS = re.compile(
    r"(^|_)(unnamed|names?|id|idx|index|no|row|line|layers?|model|notes?|comments?|label|tag|calls?"
    r"|freq\w*|occurrences|iters?|repeats?|runs?|time\w*|latency|[mnu]s\d?|\w*seconds|\w*flops?|gb"
    r"|bytes|bandwidth|err\w*|date|year|version|arch|gfx|gpu|kernel\w*|sol\w*|algo\w*"
    r"|rank|priority|weight|share|percent|pct|step|score|speedup|hits)(_|$)"
)
_SETTINGS = re.compile(
    "type|trans|layout|major|order|batch|group|expert|ragged|scal(e|ing)|quant|stride|precision"
    "|format|bits|spars|epilog|fus(e|ion)|gated|activ|^act$|^operation$"
)
_COUNTED = {"gemm": "batch", "batched": "batch", "grouped_m": "ragged_m", "grouped_k": "ragged_k"}
_SCALES = {
    **dict.fromkeys(("0", "false", "no"), "none"),
    **dict.fromkeys(("1", "true", "s", "scalar", "per_tensor"), "tensor"),
    **dict.fromkeys(("2", "v", "vector", "row", "rowwise", "per_token"), "rows"),
    **dict.fromkeys(("block", "per_1x128", "per_128x128"), "blocks"),
    **dict.fromkeys(("3", "1001", "per_1x32"), "mx"),
}


class NoSuchType(ConfigError):
    """No architecture has kernels for a row's types."""


@functools.lru_cache(4096)
def _name(cell: str) -> str:
    text = re.sub(r"\W+", "_", cell.strip().lower()).rstrip("_")
    is_own = text == "d_type" or text.startswith("_")
    return text if is_own else _NAMES.get(text.replace("_", ""), text)


def is_header(cells: Sequence[str]) -> bool:
    found = {cell.lower() for cell in cells}
    return found >= set("mnk") or found >= set(_MOE)


def header(cells: Sequence[str]) -> list[str]:
    found = [_name(cell) for cell in cells]
    for name in _COLUMNS:
        if found.count(name) > 1:
            raise ConfigError(f"duplicate column {name!r}; remove one")
    return found


def shapes(row: Cells, defaults: Cells, is_log: bool) -> list[Shape]:
    cells = {key: x.strip().lower() for key, x in row.items() if x.strip()}
    for name in cells.keys() - set(_COLUMNS):
        _pass_over(name, cells[name], is_log)
    fields = _types(cells, defaults)
    if names.DTYPES[fields["dtype"]].size > 1 and defaults.get("scales") in names.SCALES:
        defaults = {key: x for key, x in defaults.items() if key != "scales"}  # for 8-bit rows
    if names.DTYPES[fields["dtype"]].size != 2:
        defaults = {key: x for key, x in defaults.items() if key != "weights"}  # for 16-bit rows
    fields |= _epilogue(cells, defaults)
    if cells.keys() >= set(_MOE):
        return _experts(cells, fields)
    for name in cells.keys() & {*_MOE, "use_g1u1"}:
        _pass_over(name, cells[name], is_log)
    fields |= _grouping(cells)
    if (fields.get("batch") or 0) > 1:
        strides = {f"stride_{x}": _optional(cells, f"stride_{x}", 2**56) for x in "abd"}
        fields |= strides | {"stride_d": strides["stride_d"] or None}
    fields |= {f"ld{x}": _optional(cells, f"ld{x}") or None for x in "ab"}
    fields["ldd"] = _optional(cells, "ldd") or _optional(cells, "ldc") or None
    shape = Shape(_size(cells, "m"), _size(cells, "n"), _size(cells, "k"), **fields)
    if cells.keys() & {"transa", "transb"}:
        return [_from_blas(shape, cells)]
    layout = cells.get("layout") or defaults.get("layout", "rcr")
    return [replace(shape, layout=names.spelled("layout", layout, names.LAYOUTS[:-1]))]


def _pass_over(name: str, value: str, is_log: bool) -> None:
    """Refuses a column that gemmsmith does not read, if it may change the problem."""
    if not name or _INERT.fullmatch(name):
        return
    is_type = names.dialect(value) in (*names.DTYPES, *names.STORED)
    if _LABELS.search(name) and (not is_type or re.search("name|note|comment|label|tag", name)):
        return
    if not is_log and _is_misspelt(name):
        raise unknown("column", name, _COLUMNS)
    # A log is full of its library's own options.
    is_setting = is_type or re.fullmatch(r"\d+(\.0)?|true|false|yes|no|[rcnt]{1,3}", value)
    if _SETTINGS.search(name) or (is_setting and not is_log):
        raise ConfigError(
            f"the column {name!r} may change the problem, and gemmsmith does not know it. Give it "
            f"a name that the manual lists or, to have it passed over, name it _{name}"
        )


@functools.lru_cache(4096)
def _is_misspelt(name: str) -> bool:
    return name not in _COLUMNS and bool(difflib.get_close_matches(name, _COLUMNS, cutoff=0.75))


def _size(cells: Cells, column: str, limit: int = 2**31) -> int:
    text = cells.get(column, "").removesuffix(".0")  # pandas, in a column with gaps
    if not (text.isdecimal() and int(text) < limit):
        power = limit.bit_length() - 1
        raise ConfigError(f"{column} is {text!r}, but must be a plain number below 2^{power}")
    return int(text)


def _optional(cells: Cells, column: str, limit: int = 2**31) -> int | None:
    return _size(cells, column, limit) if column in cells else None


def _switch(cells: Cells, column: str) -> bool:
    value = cells.get(column, "0").removesuffix(".0")
    return names.spelled(column, value, ("0", "false", "no", "1", "true", "yes"))[0] in "1ty"


def _types(cells: Cells, defaults: Cells) -> dict[str, Any]:
    def first(*columns: str) -> str | None:
        return next((names.dialect(cells[each]) for each in columns if each in cells), None)

    both, out = first("dtype", "precision"), first("out_dtype", "d_type", "c_type")
    a, b = first("a_type", "q_dtype_a") or both, first("b_type", "q_dtype_w") or both
    if "q_dtype_w" in cells:  # aiter quantises both inputs, and its dtype is the output's
        a = first("a_type", "q_dtype_a") or b
        out = out or (both if both in names.OUTPUTS else None)
    # An early hipblaslt-bench names only the output's type, which was that of the inputs.
    a = a or b or defaults.get("dtype") or first("d_type") or "f16"
    try:
        dtype = names.parse_dtype(a if b in (None, a) else f"{a}_{b}").name
        return {
            "dtype": dtype,
            "out_dtype": out and names.spelled("output type", out, names.STORED),
        }
    except ConfigError as error:
        raise NoSuchType(error) from None


def _epilogue(cells: Cells, defaults: Cells) -> dict[str, Any]:
    given = [cells[each] for each in ("scales", "scale_a", "scale_b", "scale_ab") if each in cells]
    given = [x.removeprefix("quanttype.") for x in given]
    kinds = [names.spelled("scales", _SCALES.get(x, x), SCALES) for x in given]
    scales = max(kinds, key=SCALES.index, default=defaults.get("scales"))
    text = cells.get("activation", defaults.get("activation", "")).removeprefix("activationtype.")
    activation = text and names.spelled("activation", text.replace("swish", "silu"), ACTIVATIONS)
    weights = cells.get("weights", defaults.get("weights", "none"))
    return {
        "scales": scales,
        "weights": None if weights.lower() == "none" else names.parse_weights(weights),
        "activation": activation or None,
        "bias": _switch(cells, "bias"),
        "addend": float(cells.get("beta", 0)) != 0,
        "quantised": "q_dtype_w" in cells,
    }


def _grouping(cells: Cells) -> dict[str, int]:
    if _switch(cells, "grouped_gemm"):
        raise ConfigError("this row has one group of several; write a grouped_m row for them all")
    op = names.spelled("operation", cells.get("op", "gemm"), tuple(_COUNTED))
    counts: dict[str, int] = {
        key: _size(cells, key) for key in ("ragged_m", "ragged_k") if key in cells
    }
    given = {_size(cells, key) for key in ("count", "batch") if key in cells}
    if len(given) > 1 or len(counts) > 1 or (counts and given - {1}):
        raise ConfigError("it has two numbers of batches or groups; remove one")
    if counts:
        return counts
    return {_COUNTED[op]: given.pop() if given else 1 if op == "gemm" else _size(cells, "count")}


def _from_blas(shape: Shape, cells: Cells) -> Shape:
    """BLAS is column-major. Its D = A B is the row-major D' = B' A' that frameworks ask for."""
    if "layout" in cells:
        raise ConfigError("it has both a layout and transA or transB; remove one")
    orders = {"n": "r", "0": "r", "false": "r", "t": "c", "c": "c", "1": "c", "true": "c"}
    a, b = (
        orders[names.spelled(x, cells.get(x, "n"), tuple(orders))] for x in ("transa", "transb")
    )
    return replace(
        shape,
        m=shape.n,
        n=shape.m,
        dtype=names.DTYPES[shape.dtype].swapped().name,
        layout=f"{b}{a}r",
        lda=shape.ldb,
        ldb=shape.lda,
        stride_a=shape.stride_b,
        stride_b=shape.stride_a,
    )


def _experts(cells: Cells, fields: dict[str, Any]) -> list[Shape]:
    """A row of aiter's list for a mixture of experts has two GEMMs: up and down."""
    tokens, hidden, inner, experts, top = (_size(cells, column) for column in _MOE)
    up = Shape(tokens * top, inner, hidden, ragged_m=experts, **fields)
    down = replace(up, n=hidden, k=inner, activation="none")
    if _switch(cells, "use_g1u1"):
        gated = "swiglu" if up.activation in ("silu", "swiglu") else "none"
        up = replace(up, n=2 * inner, activation=gated)
    return [up, down]
