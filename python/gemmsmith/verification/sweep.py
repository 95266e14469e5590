"""Checks one kernel on random data, in shapes derived from its tile."""

from typing import Any

import numpy as np

from gemmsmith.calls.device import Device
from gemmsmith.verification import checks, operands, slabs, weights
from gemmsmith.verification.operands import Operands
from gemmsmith_codegen.config import epilogues, names

_DEEP = 35  # K tiles: more than two trips around the longest ring
_WHOLE_ROW = 1 << 22
_SKINNY_THREADS = 64 * 2048  # the most in a grid for one compute unit; beyond them, blocks loop


def check_kernel(device: Device, kernel: dict[str, Any]) -> None:
    """`kernel` is its entry in the manifest.

    A wrong result raises AssertionError, and a fault of the GPU or the simulator RuntimeError.
    """
    if kernel["pipeline"] == "flat":
        return slabs.check_kernel(device, kernel)
    sweep = Sweep(device, kernel)
    sweep.every_depth()
    sweep.real_values()
    if sweep.dtype.is_in_pieces and not sweep.epilogue:
        sweep.pieces()
    if kernel["width_step"] < sweep.widest:
        sweep.narrowed()
    if kernel["combines"]:
        sweep.shared()
    for layout in ("rcr", "crc", "ccr") if kernel["layout"] == "any" else (kernel["layout"],):
        if layout[2] == "c" and "_" in kernel["dtype"]:
            layout = "crr"  # the transposed problem belongs to the kernel of the swapped types
        (sweep.grouped if kernel["op"] == "grouped" else sweep.dense)(layout)


class Sweep:
    def __init__(self, device: Device, kernel: dict[str, Any]) -> None:
        self.device, self.kernel = device, kernel
        self.m, self.n = (
            size * blocks for size, blocks in zip(kernel["tile"], kernel["cluster"], strict=False)
        )
        self.k = kernel["tile"][2]
        self.widest = kernel["tile"][kernel["narrow_axis"]]
        self.layout = kernel["layout"].replace("any", "rcr")
        self.dtype = names.DTYPES[kernel["dtype"]]
        self.scaled = self.dtype.scaled(kernel["scales"])
        self.weights = kernel.get("weights")
        self.real = "f64" if self.dtype.name == "f64" else "f32"  # the widest type of its terms
        self.stores = kernel["memory_op"] == "store"
        self.epilogue = kernel["formula"] and epilogues.defined_by(kernel["formula"])
        self.gated_parts = self.epilogue.gated_parts if self.epilogue else 1
        self.turn = 0
        self.random = np.random.default_rng(1)
        # One compute unit makes each block take several tiles.
        self.options: dict[str, Any] = {
            "kernel": f"{kernel['name']}:{self.widest}",
            "split_k": 1 if self.stores else 3,
            "max_compute_units": 1,
            "epilogue": self.epilogue,
            "precision": self.dtype.precision,
        }

    def every_depth(self) -> None:
        """Covers each entry to and exit from the main loop. K is unsplit, so one block does it."""
        counts = range(2 * max(self.kernel["stages"], 2) + 2)
        depths = {max(1, tiles * self.k + extra) for tiles in counts for extra in (-1, 0, 1)}
        for k in (*sorted(depths), _DEEP * self.k):
            if problem := self.one_tile(k):
                self.check_any(problem, split_k=1)

    def real_values(self) -> None:
        """Uses real values, since small integers hide lost low bits in inputs or accumulators."""
        if problem := self.one_tile(3 * self.k):
            for array in (problem.a, problem.b)[: 1 if self.weights else 2]:
                array[...] = operands.reals(self.random, array.shape, array.dtype)
            if self.weights:
                problem = self.quantised(problem, reals=True)
            self.check_any(problem, exactly=False)

    def pieces(self) -> None:
        """A lone product of up to 24 bits is exact only with every one of its pieces."""
        for bits in ((24, 0), (0, 24), (12, 12), (127, 0)):  # the last is too large to be split
            problem = self.problem(24, 32, 4 * self.k, self.layout)
            for array, own in zip((problem.a, problem.b), bits, strict=True):
                array[...] = np.floor(self.random.uniform(1, 2.0**own, array.shape))
            k, n = problem.b.shape
            problem.b[np.arange(k)[:, None] != self.random.integers(k, size=n)] = 0
            self.check(problem)

    def narrowed(self) -> None:
        """Checks each narrowed tile width, both as a full tile and as an edge tile."""
        step, axis = self.kernel["width_step"], self.kernel["narrow_axis"]
        for turn, width in enumerate(range(step, self.widest, step)):
            size = width * self.kernel["cluster"][axis] + step * (1 + turn // 2) + (turn % 4 == 3)
            m, n = (24, size) if axis else (size, 24)
            grouping: dict[str, Any] = {}
            if self.kernel["op"] == "grouped":
                by_rows = self.layout[0] == "r"
                grouping = {"rows": [3, m - 4]} if by_rows else {"depths": [3, self.k + 8]}
            problem = self.problem(m, n, self.k + 16, self.layout, **grouping)
            bias = operands.integers(self.random, (1, problem.b.shape[-1]), np.float32)
            bias = bias if turn % 3 == 1 else None
            self.check(problem, kernel=f"{self.kernel['name']}:{width}", bias=bias)

    def shared(self) -> None:
        """Blocks share tiles: by split-K, and by stream-K in runs that span two tiles."""
        m, n, k = self.m, self.n, self.k
        units = 3 * self.kernel["cluster"][0] * self.kernel["cluster"][1]
        problem = self.problem(m + 8, 40, 6 * k + 16, self.layout)
        self.check(problem, split_k=5, max_compute_units=units)
        problem = self.problem(16, n, 4 * k, self.layout, batch=5)
        real = operands.dtype_on(self.device, self.real)
        bias = operands.integers(self.random, (1, problem.b.shape[-1]), real)
        stream = f"{self.options['kernel']}:stream"
        self.check(problem, kernel=stream, max_compute_units=units, bias=bias)
        self.check(self.problem(16, 16, k, self.layout), kernel=stream)  # its last wave is full

    def dense(self, layout: str) -> None:
        m, n, k = self.m, self.n, self.k
        self.check(self.problem(2 * m, n, 3 * k, layout))
        self.check(self.problem(m + 16, 2 * n - 16, 2 * k + 16, layout, pad=16))
        self.check(self.problem(m - 1, n + 1, k + 1, layout, pad=3, offset=1))
        self.check(self.problem(1, 1, 1, layout))
        self.check(self.problem(48, 32, 2 * k, layout, batch=5))
        if self.kernel["pipeline"] == "skinny" and self.stores:
            tiles = _SKINNY_THREADS // self.kernel["threads"] + 1
            self.check(self.problem(2, tiles * n, 32, layout))
        for pad in (0, 1):
            self.with_terms(self.problem(m + 16, n, k, layout, pad=pad), layout)
        self.with_terms(self.problem(m - 3, n + 4, k, layout, self.real), layout)
        self.with_terms(self.problem(16, 32, k, layout, self.real, batch=2), layout)

    def grouped(self, layout: str) -> None:
        m, n, k = self.m, self.n, self.k
        by_rows, by_depth = self.ragged_axes(layout)
        if by_rows:
            rows = [5, 5, m + 12, 2 * m + 12, 2 * m + 13]
            self.check(self.problem(2 * m + 20, n + 16, k + 16, layout, rows=rows, pad=16))
            self.check(self.problem(3 * m, 16, 256, layout, rows=[1, m + 40, 3 * m]))
            self.with_terms(
                self.problem(m + 9, n - 16, k, layout, self.real, rows=[7, m + 5]), layout
            )
            self.with_terms(self.problem(40, n - 1, k, layout, rows=[7, 33], offset=1), layout)
            self.masked(layout)
            self.indexed(layout)
        if by_depth:
            depths = [0, 3, 2 * k + 4, 2 * k + 4, 3 * k + 4]
            self.check(self.problem(m + 16, n, 3 * k + 9, layout, depths=depths, pad=16))
            self.with_terms(
                self.problem(31, 33, k, layout, self.scaled.accumulator, depths=[9, k]), layout
            )
        if self.kernel["pipeline"] != "wgmma":
            sizes = ((m + 16, 16, 2 * k), (0, 16, 16), (16, n + 16, k + 16), (16, 16, 0))
            problems = [self.problem(x, y, z, layout, pad=16) for x, y, z in sizes]
            if self.weights:  # a list has one size of group
                problems = [
                    self.quantised(each, size=32) for each in problems if each.a.shape[1] > 32
                ]
            terms = [self.fused_inputs(problem) for problem in problems]
            checks.check_list(self.device, problems, terms, **self.options)

    def masked(self, layout: str) -> None:
        """Rows past a group's count keep what they held."""
        counts = np.array([self.m + 3, 0, 2**20, 5], np.int32)
        problem = self.problem(self.m + 20, 32, self.k, layout, batch=len(counts))
        problem.out[...] = 7
        options = self.options | self.fused_inputs(problem)
        checks.check_masked(self.device, problem._replace(offsets=counts), 7, **options)

    def indexed(self, layout: str) -> None:
        """Rows come by index from an A that has fewer, and some indices lie outside it."""
        m = self.m + 20
        problem = self.problem(m, 32, self.k + 16, layout, rows=[3, m - 2], pad=16)
        rows = self.random.integers(-2, m // 2 + 2, m, np.int32)
        terms = self.fused_inputs(problem)
        checks.check(
            self.device, problem.a[: m // 2], *problem[1:], rows=rows, **self.options | terms
        )

    def with_terms(self, problem: Operands, layout: str) -> None:
        """Checks with an addend, and with a bias and scales that differ from group to group."""
        _, b, out, _ = problem
        m, n, groups = out.shape[-2], b.shape[-1], (*b.shape[:-2], *out.shape[:-2])[:1]
        real = operands.dtype_on(self.device, self.real)
        terms = {
            "c": operands.integers(self.random, (*out.shape[:-1], n), out.dtype, order=layout[2]),
            "bias": operands.integers(self.random, (*(groups or (1,)), n), real),
        }
        if not self.kernel["scales"] and out.dtype not in (np.int32, np.float64):
            terms["scale_a"] = operands.powers_of_two(self.random, (*out.shape[:-2], m, 1))
            if not self.weights:
                terms["scale_b"] = operands.powers_of_two(self.random, (*groups, 1, n))
        self.check(problem, alpha=2, beta=-3, **terms)
        if "scale_a" in terms and self.dtype.size == 1:  # Hopper has a path for vectors alone
            self.check(problem, alpha=2, **(terms | {"c": None}))

    def problem(
        self, m: int, n: int, k: int, layout: str, output: str | None = None, **placement: Any
    ) -> Operands:
        """Operands of about these sizes, adjusted to what the kernel accepts."""
        has_blocks = self.kernel["scales"] == "blocks"
        if has_blocks:  # a single scale block would be applied in the epilogue
            k = max(k, 129 + (k - 129) % 16) if k else 0
        if self.kernel.get("group", 128) < 128:  # a single group would be the whole row
            k += 64 * (0 < k <= 64)
        if self.dtype.name == "fp4":  # a tile's K counts pairs, and the last may be half empty
            k = 2 * k - k % 2
            if "depths" in placement:
                placement["depths"] = [2 * end for end in placement["depths"]]
        output = output or (self.kernel["output"] if self.stores else self.scaled.default_output)
        if self.gated_parts > 1 and self.kernel["layout"] != "any":  # what a gated kernel can take
            unit = self.kernel["tile"][1] if has_blocks else 2 if layout[1] == "c" else 32
            unit = 32 if self.weights and self.kernel["pipeline"] == "wgmma" else unit
            n += -n % unit
        n += n % self.gated_parts
        whole = operands.operands(
            self.device, m, n, k, self.dtype.name, layout, output, seed=self.random, **placement
        )
        whole = whole._replace(out=whole.out[..., : n // self.gated_parts])
        return self.quantised(whole) if self.weights else whole

    def quantised(self, problem: Operands, reals: bool = False, size: int = 0) -> Operands:
        """Takes each size of group that the kernel serves in turn."""
        sizes: tuple[int, ...] = (32, 64, 128, _WHOLE_ROW)
        if self.kernel["pipeline"] == "wgmma":
            sizes = sizes[:2] if self.kernel["group"] < 128 else sizes[2:]
        self.turn += 1
        format = self.kernel["weights"]
        size = 32 if format == "mxfp4" else size or sizes[self.turn % len(sizes)]
        b = weights.random(
            self.random, self.device, problem.a.dtype, problem.b.shape, format, size, reals
        )
        return problem._replace(b=b)

    def one_tile(self, k: int) -> Operands | None:
        """A small output in the accumulators' type. None if the kernel cannot take this K."""
        grouping: dict[str, Any] = {}
        if self.kernel["op"] == "grouped":
            by_rows, by_depth = self.ragged_axes(self.layout)
            grouping = {"rows": [16]} if by_rows else {"depths": [k]} if by_depth else {}
            if not grouping and k % 16:  # a list is never packed, so its K must be whole chunks
                return None
        return self.problem(16, 16, k, self.layout, self.scaled.accumulator, **grouping)

    def ragged_axes(self, layout: str) -> tuple[bool, bool]:
        """A kernel with wide loads needs the ragged axis to be the strided one."""
        if self.kernel["layout"] == "any":
            return True, not self.weights
        return layout[0] == "r", layout[:2] == "cr" and not self.kernel["scales"]

    def fused_inputs(self, problem: Operands) -> dict[str, Any]:
        """What the kernel's custom epilogue and block scales read."""
        kind = self.kernel["scales"]
        terms = operands.block_scales(self.random, problem.a, problem.b, kind) if kind else {}
        if self.weights:
            terms.pop("scale_b", None)
        if self.epilogue:
            shape = problem.out.shape
            terms["inputs"] = operands.epilogue_inputs(self.random, self.epilogue, shape)
        return terms

    def check(self, problem: Operands, **options: Any) -> None:
        checks.check(self.device, *problem, **(self.options | self.fused_inputs(problem) | options))

    def check_any(self, problem: Operands, **options: Any) -> None:
        """A grouped kernel takes a problem with no offsets as a list of one."""
        if self.kernel["op"] == "grouped" and problem.offsets is None:
            terms = [self.fused_inputs(problem)]
            checks.check_list(self.device, [problem], terms, **(self.options | options))
        else:
            self.check(problem, **options)
