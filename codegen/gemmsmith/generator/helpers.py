"""The small kernels that a library needs beside its GEMM kernels."""

from dataclasses import dataclass

from gemmsmith.generator.kernel import Kernel


@dataclass(frozen=True, order=True)
class Helper:
    role: str
    name: str
    op: str = "gemm"
    element: str = "f32"  # the sums of a reduction; a type of the size that a packer moves
    threads: int = 256
    tile: tuple[int, int, int] = (1, 1, 1)


def helpers_for(kernels: list[Kernel]) -> tuple[Helper, ...]:
    helpers = set()
    for kernel in kernels:
        op, sums, size = kernel.op, kernel.dtype.sum, kernel.dtype.size
        helpers.add(Helper("reduce", f"reduce_{op}_{sums}", op, sums, 128, (8, 64, 1)))
        element = {1: "i8", 2: "f16", 4: "f32"}[size]
        helpers.add(Helper("pack", f"pack_{8 * size}bit", element=element))
        if op == "grouped":
            helpers.add(Helper("upload", "upload_list"))
    return tuple(sorted(helpers))
