"""The command line. Each command's module is imported only when it runs, to keep --help quick."""

import argparse
import importlib
import os
import re
import sys
from pathlib import Path

_EXAMPLES = """examples:
  gemmsmith list --arch gfx1250
  gemmsmith generate --arch gfx950 --config my.yaml --out generated
  gemmsmith build --arch gfx942,gfx1250 --dtype f16 --layout rcr --out build
  gemmsmith build --arch gfx942 --shapes model.csv --out build
  gemmsmith inspect --arch gfx942 --dtype bf16
  gemmsmith explain --arch gfx942 -m 16 -n 4096 -k 14336
  gemmsmith profile -m 512 -n 512 -k 512 --dtype bf16 --all
  gemmsmith profile -m 1024 -n 256 -k 256 --ragged-m 8 --split-k 2
  gemmsmith explain --arch gfx942 -m 4096 -n 2112 -k 7168 --dtype fp8 --scales blocks
  gemmsmith profile -m 16 -n 512 -k 1024 --dtype bf16 --weights int4
  gemmsmith tune --shapes shapes.csv
  gemmsmith doctor --library build
  gemmsmith verify --library build
  gemmsmith report --out report.json
"""


def _names(text: str) -> list[str]:
    return [name for name in re.split(r"[,;\s]+", text) if name]


def _count(text: str) -> int:
    if not (text.isdecimal() and int(text) < 2**31):
        raise argparse.ArgumentTypeError(f"{text} is not a whole number from 0 to {2**31 - 1}")
    return int(text)


def _add_selection(parser: argparse.ArgumentParser) -> None:
    text = "architectures, such as gfx942,gfx1250"
    parser.add_argument("--arch", action="append", required=True, help=text)
    for option, text in (
        ("--op", "only these operations: gemm, batched, grouped"),
        ("--dtype", "only these input types: f16, bf16, f32, i8, fp8, bf8, fp8_bf8, bf8_fp8, fp4"),
        ("--layout", "only these layouts of A, B and D, such as rcr"),
    ):
        parser.add_argument(option, type=_names, action="extend", help=text)
    for option, text in (
        ("--config", "a YAML file to use instead of the defaults"),
        ("--shapes", "only the kernels that this file's problems select"),
        ("--tuned", "a table from `tune`; default: the user's own"),
    ):
        parser.add_argument(option, type=Path, action="append", help=f"{text}; may be repeated")
    text = "add the configs' kernels to the default ones"
    parser.add_argument("--with-defaults", action="store_true", help=text)
    parser.add_argument("--atomic", action="store_true", help="add the atomic split-K kernels")
    parser.add_argument("--swiglu", action="store_true", help="add kernels that fuse SwiGLU")
    text = "add kernels that take these scales of 8-bit inputs: blocks, mx"
    parser.add_argument("--scales", type=_names, action="extend", help=text)
    text = "add kernels for these quantised weights: int4, int8, fp8, mxfp4"
    parser.add_argument("--weights", type=_names, action="extend", help=text)


def _add_tuning(parser: argparse.ArgumentParser) -> None:
    text = "a file of problems; may be repeated"
    parser.add_argument("--shapes", type=Path, action="append", required=True, help=text)
    for option in ("--dtype", "--layout", "--scales", "--weights", "--activation"):
        text = "for the rows that name none"
        parser.add_argument(option, type=_names, action="extend", help=text)
    parser.add_argument("--gpu", type=_count, metavar="N", help="default: 0")
    parser.set_defaults(arch=None, simulator=False)
    parser.add_argument("--out", type=Path, help="the table to extend; default: the user's own")
    parser.add_argument("--library", type=Path, help="a folder from `build`; default: on demand")
    parser.add_argument("--again", action="store_true", help="also time what the table has")


def _add_problem(parser: argparse.ArgumentParser) -> None:
    for size in "mnk":
        parser.add_argument(f"-{size}", type=_count, required=True)
    parser.add_argument("--dtype", default="f16", help="of A and B (default: f16)")
    parser.add_argument("--out-dtype", help="of D: f16, bf16, f32, i32, fp8 or bf8")
    parser.add_argument("--scales", help="of A and B: tensor, rows, blocks or mx")
    text = "a quantised B: int4 in groups of 128, int8 or fp8 by rows, or mxfp4"
    parser.add_argument("--weights", help=text)
    parser.add_argument("--activation", help="relu, gelu, gelu_tanh, silu or swiglu")
    parser.add_argument("--bias", action="store_true", help="add one to each row")
    parser.add_argument("--layout", default="rcr", help="of A, B and D (default: rcr)")
    for operand in "abd":
        parser.add_argument(
            f"--ld{operand}", type=_count, help=f"leading dimension of {operand.upper()}"
        )
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--batch", type=_count, help="a strided batch of this many")
    group.add_argument("--ragged-m", type=_count, metavar="G", help="divide M among G groups")
    group.add_argument("--ragged-k", type=_count, metavar="G", help="divide K among G groups")
    parser.add_argument("--split-k", type=_count, help="blocks that share one tile's K")
    parser.add_argument("--atomic", action="store_true", help="add split-K sums atomically")
    _add_device(parser, "default: the GPU's, or gfx942 if there is none; another one is simulated")


def _add_device(parser: argparse.ArgumentParser, of_arch: str) -> None:
    parser.add_argument("--arch", help=of_arch)
    group = parser.add_mutually_exclusive_group()
    text = "this GPU (default: 0), and never the simulator"
    group.add_argument("--gpu", type=_count, nargs="?", const=0, metavar="N", help=text)
    group.add_argument("--simulator", action="store_true", help="and not a GPU")
    parser.add_argument("--library", type=Path, help="a folder from `build`; default: on demand")


def _add_sweep(parser: argparse.ArgumentParser) -> None:
    _add_device(parser, "the one to simulate, or that the GPU must have")
    parser.add_argument("--kernel", default="", metavar="TEXT", help="only names that have this")
    parser.add_argument("--jobs", type=_count, help="processes that sweep; default: up to 8")
    text = "seconds after which a kernel counts as hung (default: 300)"
    parser.add_argument("--timeout", type=_count, default=300, help=text)


def _add_doctor(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--arch", type=_names, action="extend", help="also find their compilers")
    parser.add_argument("--library", type=Path, action="append", help="also check this folder")


_OPTIONS = {
    "problems": _add_problem,
    "tune": _add_tuning,
    "doctor": _add_doctor,
    "verify": _add_sweep,
    "report": _add_sweep,
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="gemmsmith",
        description="Generates, builds and checks GEMM kernels for AMD and NVIDIA GPUs.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, module: str, text: str) -> argparse.ArgumentParser:
        examples = [line for line in _EXAMPLES.splitlines() if f"gemmsmith {name} " in line]
        added = commands.add_parser(
            name,
            help=text,
            description=text,
            epilog="\n".join(["examples:", *examples]),
            formatter_class=parser.formatter_class,
        )
        added.set_defaults(module=module)
        added.add_argument("--json", action="store_true", help="report as JSON")
        _OPTIONS.get(module, _add_selection)(added)
        return added

    generate = command("generate", "kernels", "write the kernels, dispatch tables and manifest")
    build = command("build", "kernels", "generate, and compile the libraries")
    for writer in (generate, build):
        writer.add_argument("--out", type=Path, default=Path("build"), help="default: build")
    text = "--arch is another project's list: skip whatever is not known"
    generate.add_argument("--inherited", action="store_true", help=text)
    build.add_argument("--simulator", action="store_true", help="also build for the simulator")
    command("list", "kernels", "show the kernels kept, and those pruned with the reason")
    inspect = command("inspect", "inspect", "show each AMD kernel's resources and main loop")
    inspect.add_argument("--out", type=Path, help="a folder to build in, or to reuse")
    command("explain", "problems", "show which kernel a problem gets, and its runners-up")
    profile = command("profile", "problems", "run, verify and time one problem")
    profile.add_argument("--all", action="store_true", help="on every kernel that applies, ranked")
    profile.add_argument("--kernel", help="on this kernel")
    profile.add_argument("--warm-up", type=_count, default=5, help="untimed launches on a GPU")
    profile.add_argument("--repeat", type=_count, default=50, help="timed launches on a GPU")
    profile.add_argument("--no-verify", action="store_true", help="skip the float64 reference")
    command("tune", "tune", "time the kernels of some problems on the GPU, for later builds to use")
    command("doctor", "doctor", "show the GPUs, compilers, cache and libraries, and what to mend")
    command("verify", "verify", "check every kernel of a library against the float64 reference")
    report = command("report", "report", "verify and time the kernels, and write one file to send")
    report.add_argument("--out", type=Path, help="default: gemmsmith-ARCH.json")
    report.add_argument("--shapes", type=Path, action="append", help="time these problems instead")
    text = "print the JSON Schema of kernel configs, for editors"
    commands.add_parser("schema", help=text, description=text).set_defaults(module="kernels")
    return parser


def main(argv: list[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        module = importlib.import_module(f"gemmsmith.cli.{arguments.module}")
        return int(getattr(module, f"run_{arguments.command}")(arguments) or 0)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        return 130
    except (ValueError, TypeError, RuntimeError, OSError, MemoryError) as error:
        print(f"gemmsmith: {error}", file=sys.stderr)
        return 1
