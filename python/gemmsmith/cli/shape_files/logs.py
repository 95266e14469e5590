"""The calls in the logs of rocBLAS, hipBLASLt and PyTorch's TunableOp, as cells of a table."""

import re

from gemmsmith.cli.shape_files import columns
from gemmsmith.cli.shape_files.columns import Cells
from gemmsmith_codegen.errors import ConfigError

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_COMMAND = re.compile(r"(rocblas|hipblaslt|hipblas)-bench\s+(?=-)")
_OPTION = re.compile(r"(?<!\S)--?([a-zA-Z]\w*)(?:[\s=]+(?!--?[a-zA-Z])(\S+))?")
_PROFILE = re.compile(r"""-\s*\{\s*["']?(rocblas_)?function["']?\s*:""")
_RESULTS = re.compile(r"\s*(\[\d+\]:?)?\s*(transA,.*(rocblas|hipblaslt)-Gflops.*)", re.IGNORECASE)
_TYPE = r"(?:Float[48]_[a-z0-9]+(?:_x2)?|[^_,]+)"
_SIGNATURE = re.compile(r"\b[nt][nt]_\d+_\d+", re.IGNORECASE)
_TUNABLE = re.compile(
    rf"Gemm(?P<bias>AndBias)?\w*?TunableOp_(?P<a_type>{_TYPE})"
    rf"(?:_(?P<b_type>{_TYPE})_(?P<d_type>{_TYPE}))?_[NT][NT]\W+"
    r"(?P<transa>[nt])(?P<transb>[nt])_(?P<m>\d+)_(?P<n>\d+)_(?P<k>\d+)(?:_B_(?P<batch>\d+))?"
    r"(?:_ld_(?P<lda>\d+)_(?P<ldb>\d+)_(?P<ldc>\d+))?"
    r"(?:_rw_(?P<rowwise>[01]))?(?:_bias_(?P<bias_type>\w+))?(?!\w)",
    re.IGNORECASE,
)
_SHORT_OPTIONS = {"r": "precision", "f": "function", "sizem": "m", "sizen": "n", "sizek": "k"}
_PRECISIONS = {"h": "f16", "s": "f32", "d": "f64", "c": "f32_c", "z": "f64_c"}


class Log:
    """Reads a file's lines in order."""

    def __init__(self) -> None:
        self._seen: set[str] = set()
        self._unfinished = ""
        self._results: list[str] = []  # the header of a bench program's table
        self._follows_command = False

    def calls(self, line: str) -> list[Cells] | None:
        """The GEMM calls on this line, or None if it is not a log line."""
        line, self._unfinished = _COLOUR.sub("", self._unfinished + line).strip(), ""
        if not line:
            return []
        if command := _COMMAND.search(line):
            if line.endswith("\\"):
                self._unfinished = line[:-1] + " "
                return []
            self._follows_command = True
            return _command(line[command.end() :], command[1]) if self._is_new(line) else []
        if _SIGNATURE.search(line):
            return [_tunable(line)] if self._is_new(line) else []
        if _PROFILE.match(line):
            if not line.endswith("}"):
                raise ConfigError("this call is cut short")
            return _gemms(re.findall(r"(\w+)\s*:\s*([^,}\s]+)", re.sub("[\"']", "", line)))
        if header := _RESULTS.match(line):
            # The command says more than its table, which in rocBLAS has no types.
            self._results = [] if self._follows_command else header[2].split(",")
            return []
        if re.match("[NTC], *[NTC],", line) and (self._results or self._follows_command):
            self._follows_command = False
            return _gemms(list(zip(self._results, line.split(","), strict=False)))
        return None

    def _is_new(self, line: str) -> bool:
        known = len(self._seen)
        self._seen.add(line)
        return len(self._seen) > known


def _command(options: str, library: str) -> list[Cells]:
    pairs = [(_SHORT_OPTIONS.get(key, key), x or "true") for key, x in _OPTION.findall(options)]
    given = dict(pairs)
    if "yaml" in given:
        raise ConfigError(f"this command's problems are in {given['yaml']}; give that file")
    if given.pop("grouped_gemm", None):
        # Groups that differ only in BLAS's n have the same weights' shape, and ragged rows.
        sizes = {axis: [x for key, x in pairs if key == axis] for axis in "mnk"}
        if len(set(sizes["m"])) > 1 or len(set(sizes["k"])) > 1:
            raise ConfigError("these groups differ in m or k; write a grouped_m row for each size")
        given |= {"n": str(sum(map(int, sizes["n"]))), "op": "grouped_m"}
        given["batch_count"] = str(len(sizes["n"]))
    defaults = {"precision": "f16" if library == "hipblaslt" else "f32", "transA": "N"}
    if given.keys() & {"transposeA", "transposeB"}:
        del defaults["transA"]
    return _gemms(list((defaults | given).items()))


def _gemms(pairs: list[tuple[str, str]]) -> list[Cells]:
    """The call's cells, or nothing if it is a BLAS function other than GEMM."""
    if not pairs:
        return []
    cells = dict(zip(columns.header([key for key, _ in pairs]), (x for _, x in pairs), strict=True))
    function = cells.pop("function", None) or cells.pop("rocblas_function", "gemm")
    if not (found := re.search("([hsdcz]?)(gemm(?!t)|matmul)", function)):
        return []
    if found[1]:
        cells.setdefault("precision", _PRECISIONS[found[1]])
    return [{key: _PRECISIONS.get(x, x) if key in columns.TYPES else x for key, x in cells.items()}]


def _tunable(line: str) -> Cells:
    match = _TUNABLE.search(line)
    if not match:
        raise ConfigError("this is not a TunableOp signature that gemmsmith knows")
    cells = {key: value for key, value in match.groupdict().items() if value}
    cells["bias"] = str("bias" in cells or cells.pop("bias_type", "None").lower() != "none")
    if "b_type" in cells:
        cells["scales"] = "rows" if cells.pop("rowwise", "0") == "1" else "tensor"
    return cells
