"""Checks one kernel on shapes derived from its tile."""

import numpy as np

import harness
from gemmsmith import Epilogue
from gemmsmith.generator import epilogues, names

# Exact on small integers, and with every kind of input.
PLAIN = Epilogue("plain", "acc * gain - residual", {"gain": "column", "residual": "matrix"})
GATED = Epilogue(
    "gated",
    "min(gate, s) * r + up * c - m",
    {"s": "scalar", "r": "row", "c": "column", "m": "matrix"},
)


def check_kernel(device, kernel):
    """`kernel` is its entry in the manifest."""
    sweep = Sweep(device, kernel)
    sweep.pipeline_tails()
    if kernel["width_step"] < kernel["tile"][1]:
        sweep.narrowed()
    for layout in ("rcr", "crc", "ccr") if kernel["layout"] == "any" else (kernel["layout"],):
        if layout[2] == "c" and "_" in kernel["dtype"]:
            layout = "crr"  # the transposed problem belongs to the kernel of the swapped types
        (sweep.grouped if kernel["op"] == "grouped" else sweep.dense)(layout)


class Sweep:
    def __init__(self, device, kernel):
        self.device, self.kernel = device, kernel
        self.m, self.n = (
            size * blocks for size, blocks in zip(kernel["tile"], kernel["cluster"], strict=False)
        )
        self.k = kernel["tile"][2]
        self.dtype = names.DTYPES[kernel["dtype"]]
        self.sums = self.dtype.scaled(kernel["scales"])
        self.stores = kernel["memory_op"] == "store"
        self.epilogue = kernel["formula"] and epilogues.defined_by(kernel["formula"])
        self.halves = self.epilogue.halves if self.epilogue else 1
        self.random = np.random.default_rng(1)
        # One compute unit makes each block take several tiles.
        self.options = {
            "kernel": f"{kernel['name']}:{kernel['tile'][1]}",
            "split_k": 1 if self.stores else 3,
            "max_compute_units": 1,
            "epilogue": self.epilogue,
        }

    def operands(self, m, n, k, layout, output=None, **placement):
        has_blocks = self.kernel["scales"] == "blocks"
        if has_blocks:  # one block would be a scale after the sum
            k = max(k, 129 + (k - 129) % 16) if k else 0
        if self.dtype.name == "fp4":  # a tile's K counts pairs, and the last may be half empty
            k = 2 * k - k % 2
            if "depths" in placement:
                placement["depths"] = [2 * end for end in placement["depths"]]
        output = output or (self.kernel["output"] if self.stores else self.sums.default_output)
        if self.halves > 1 and self.kernel["layout"] != "any":  # what a gated kernel can take
            unit = self.kernel["tile"][1] if has_blocks else 2 if layout[1] == "c" else 32
            n += -n % unit
        n += n % self.halves
        a, b, out, offsets = harness.operands(
            self.device, m, n, k, self.dtype.name, layout, output, **placement
        )
        return a, b, out[..., : n // self.halves], offsets

    def terms(self, a, b, out, _offsets):
        """What the kernel's custom epilogue and block scales read."""
        kind = self.kernel["scales"]
        terms = harness.block_scales(self.random, a, b, kind) if kind else {}
        if self.epilogue:
            terms["inputs"] = harness.epilogue_inputs(self.random, self.epilogue, out.shape)
        return terms

    def check(self, operands, **options):
        harness.check(self.device, *operands, **(self.options | self.terms(*operands) | options))

    def check_list(self, problems):
        terms = [self.terms(*problem) for problem in problems]
        harness.check_list(self.device, problems, terms, **self.options)

    def ragged_axes(self, layout):
        """A vector kernel needs the ragged axis to be the strided one."""
        general = self.kernel["layout"] == "any"
        return general or layout[0] == "r", general or (
            layout[:2] == "cr" and not self.kernel["scales"]
        )

    def pipeline_tails(self):
        layout = self.kernel["layout"].replace("any", "rcr")
        by_rows, by_depth = self.ragged_axes(layout)
        grouped = self.kernel["op"] == "grouped"
        for tiles in range(2 * max(self.kernel["stages"], 2) + 2):
            for k in {max(1, tiles * self.k + extra) for extra in (-1, 0, 1)}:
                grouping = {}
                if grouped and (by_rows or by_depth):
                    grouping = {"rows": [16]} if by_rows else {"depths": [k]}
                a, b, *rest = self.operands(16, 16, k, layout, self.sums.sum, **grouping)
                a[...] = b[...] = 1
                if grouping or not grouped:
                    self.check((a, b, *rest))
                elif k % 16 == 0:  # a list is never packed, so its K must be whole chunks
                    self.check_list([(a, b, *rest)])

    def narrowed(self):
        """Each width as a tile's own, and as that of an edge."""
        layout, step, widest = (
            self.kernel["layout"],
            self.kernel["width_step"],
            self.kernel["tile"][1],
        )
        grouping = {}
        if self.kernel["op"] == "grouped":
            grouping = {"rows": [3, 20]} if layout[0] == "r" else {"depths": [3, self.k + 8]}
        for turn, width in enumerate(range(step, widest, step)):
            kernel = f"{self.kernel['name']}:{width}"
            n = width * self.kernel["cluster"][1] + step * (1 + turn // 2) + (turn % 4 == 3)
            operands = self.operands(24, n, self.k + 16, layout, **grouping)
            bias = harness.integers(self.random, (1, n), np.float32) if turn % 3 == 1 else None
            self.check(operands, kernel=kernel, bias=bias)

    def dense(self, layout):
        m, n, k = self.m, self.n, self.k
        self.check(self.operands(2 * m, n, 3 * k, layout))
        self.check(self.operands(m + 16, 2 * n - 16, 2 * k + 16, layout, pad=16))
        self.check(self.operands(m - 1, n + 1, k + 1, layout, pad=3, offset=1))
        self.check(self.operands(1, 1, 1, layout))
        self.check(self.operands(48, 32, 2 * k, layout, batch=5))
        for pad in (0, 1):
            self.with_addend(self.operands(m + 16, n, k, layout, pad=pad), layout)
        self.with_addend(self.operands(m - 3, n + 4, k, layout, "f32"), layout)

    def grouped(self, layout):
        m, n, k = self.m, self.n, self.k
        by_rows, by_depth = self.ragged_axes(layout)
        if by_rows:
            rows = [5, 5, m + 12, 2 * m + 12, 2 * m + 13]
            self.check(self.operands(2 * m + 20, n + 16, k + 16, layout, rows=rows, pad=16))
            self.check(self.operands(3 * m, 16, 256, layout, rows=[1, m + 40, 3 * m]))
            self.with_addend(
                self.operands(m + 9, n - 16, k, layout, "f32", rows=[7, m + 5]), layout
            )
            self.with_addend(self.operands(40, n - 1, k, layout, rows=[7, 33], offset=1), layout)
        if by_depth:
            depths = [0, 3, 2 * k + 4, 2 * k + 4, 3 * k + 4]
            self.check(self.operands(m + 16, n, 3 * k + 9, layout, depths=depths, pad=16))
            self.with_addend(self.operands(31, 33, k, layout, self.sums.sum, depths=[9, k]), layout)
        if self.kernel["pipeline"] != "wgmma":
            sizes = ((m + 16, 16, 2 * k), (0, 16, 16), (16, n + 16, k + 16), (16, 16, 0))
            problems = [self.operands(*size, layout, pad=16) for size in sizes]
            self.check_list(problems)

    def with_addend(self, operands, layout):
        b, out = operands[1:3]
        shape = (*out.shape[:-1], b.shape[-1])
        c = harness.integers(self.random, shape, out.dtype, order=layout[2])
        bias = harness.integers(self.random, (1, shape[-1]), np.float32)
        self.check(operands, c=c, alpha=2, beta=-3, bias=bias)
