"""Tracers, modes and profilers see every call, the repeated ones too."""

import io
import subprocess
import sys

import pytest

import gemmsmith
import harness

torch = pytest.importorskip("torch")
from test_autograd import FORMS, PLACE, _seed, tensor  # noqa: E402, F401
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402
from torch.overrides import TorchFunctionMode  # noqa: E402
from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")


class Module(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def saved_trace(function, inputs):
    if not hasattr(torch.jit, "trace"):
        pytest.skip("this PyTorch has dropped torch.jit.trace")
    torch.jit.save(torch.jit.trace(function, inputs), file := io.BytesIO())
    return torch.jit.load(io.BytesIO(file.getvalue()))


TRACERS = {
    "make_fx": lambda f, inputs: make_fx(f)(*inputs),
    "pre_dispatch": lambda f, inputs: make_fx(f, pre_dispatch=True)(*inputs),
    "symbolic": lambda f, inputs: torch.fx.symbolic_trace(f),
    "jit": saved_trace,
    "export": lambda f, inputs: torch.export.export(Module(f), inputs).module(),
    "functionalize": lambda f, inputs: torch.func.functionalize(f),
    "compile": lambda f, inputs: torch.compile(f, fullgraph=True, backend="aot_eager"),
}


@pytest.mark.parametrize("form", ["relu", "ragged_m", "lists", "out", "factors"])
@pytest.mark.parametrize("tracer", [name for name in TRACERS if name != "compile"])
def test_a_trace_computes_the_product_of_other_inputs(tracer, form):
    shapes, ours, theirs = FORMS[form]
    first, second = (tuple(tensor(*shape) for shape in shapes) for _ in range(2))
    ours(*first)
    traced = TRACERS[tracer](ours, first)
    torch.testing.assert_close(traced(*second), theirs(*second), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("base", [TorchDispatchMode, TorchFunctionMode])
def test_modes_see_the_operator(base):
    seen, a = [], tensor(4, 4)

    def record(self, function, types, arguments=(), keywords=None):
        seen.append(function)
        return function(*arguments, **keywords or {})

    hook = "__torch_dispatch__" if base is TorchDispatchMode else "__torch_function__"
    expected = gemmsmith.gemm(a, a)
    with type("Recorder", (base,), {hook: record})():
        result = gemmsmith.gemm(a, a)
    assert seen.count(torch.ops.gemmsmith.gemm.default) == 1
    assert torch.equal(result, expected)


def test_the_profiler_sees_each_call():
    a = tensor(4, 4)
    gemmsmith.gemm(a, a)
    with torch.profiler.profile(record_shapes=True) as profile:
        gemmsmith.gemm(a, a)
        gemmsmith.grouped_gemm([a, a], [a, a])
    events = [each for each in profile.events() if each.name == "gemmsmith::gemm"]
    assert len(events) == 2
    assert events[0].input_shapes[:2] == [[4, 4], [4, 4]]


@pytest.mark.parametrize("way", ["eager", "autograd", "compile", "export"])
def test_overlapping_outputs_are_refused_however_a_call_runs(way):
    a, buffer = tensor(4, 4).requires_grad_(way == "autograd"), torch.zeros(8, 8, device=PLACE)

    def run(column):
        def call(a, buffer):
            outs = [buffer[::2, ::2], buffer[::2, column::2]]
            return gemmsmith.grouped_gemm([a, a], [a, -a], out=outs)

        torch.compiler.reset()
        return (TRACERS[way](call, (a, buffer)) if way in TRACERS else call)(a, buffer)

    with pytest.raises(
        (ValueError, RuntimeError), match="problem 0 overlaps an operand of problem 1"
    ):
        run(column=0)
    assert not buffer.any()
    run(column=1)
    torch.testing.assert_close([buffer[::2, ::2], buffer[::2, 1::2]], [a @ a, -a @ a])


@pytest.mark.parametrize("compiled", [False, True])
def test_arguments_mean_the_same_in_every_way_and_when_repeated(compiled):
    gain = gemmsmith.Epilogue("scaled", "Gain * acc", {"Gain": "scalar"})
    device = 0 if PLACE == "cuda" else "gfx950"

    def calls(a, b, ends, scale, ones):
        return (
            gemmsmith.grouped_gemm(a, b, ends, scale_b=scale),
            gemmsmith.grouped_gemm(a, b, ends.long(), scale_b=scale.bfloat16()),
            gemmsmith.gemm(a, b[0], scale_a=0.5, scale_b=0.25),
            gemmsmith.gemm(ones, ones, ones, out_dtype="fp8", device=device).float(),
            gemmsmith.gemm(ones, ones, epilogue=gain, inputs={"Gain": scale[:1]}).float(),
        )

    calls = TRACERS["compile"](calls, ()) if compiled else calls
    a, b = (torch.ones(x, dtype=torch.int8, device=PLACE) for x in ((2, 4), (2, 4, 256)))
    ends, ones = torch.arange(1, 3, device=PLACE).int(), torch.ones(2, 2, device=PLACE).half()
    for x in (0.125, 0.375):
        results = calls(a, b, ends, torch.tensor([x, 10], device=PLACE), ones)
        expected = [4 * x, 40], [4 * x, 40], [0.5], [3], [2 * x]
        assert tuple(each.unique().tolist() for each in results) == expected


def test_compiled_int8_follows_whether_alpha_is_whole():
    a = torch.ones(1, 4, dtype=torch.int8, device=PLACE)
    scaled = TRACERS["compile"](lambda alpha: gemmsmith.gemm(a, a.T, alpha=alpha), ())
    assert [scaled(alpha).item() for alpha in (2.0, 0.125, 3.0, 0.375)] == [8, 0.5, 12, 1.5]


@pytest.mark.parametrize("imports", ["torch, gemmsmith", "gemmsmith, torch"])
def test_an_exported_program_loads_in_a_new_process(tmp_path, imports):
    module = Module(lambda a: gemmsmith.gemm(a, a))
    torch.export.save(torch.export.export(module, (tensor(3, 3),)), tmp_path / "square.pt2")
    program = f"""
import sys, {imports}
assert "torch._dynamo" not in sys.modules  # which takes seconds to import
square = torch.export.load(sys.argv[1]).module()
assert (square(torch.ones(3, 3, device="{PLACE}")) == 3).all()
"""
    command = [sys.executable, "-c", program, tmp_path / "square.pt2"]
    subprocess.run(command, check=True, cwd=harness.ROOT)


def test_the_generator_imports_neither_numpy_nor_pytorch_and_needs_no_compiled_module():
    program = """
import sys
sys.modules["gemmsmith._native"] = None
import gemmsmith, gemmsmith_codegen.emit
assert not {"numpy", "torch"} & set(sys.modules)
import torch
"""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=harness.ROOT)


# Python 3.11 takes the shortcut only in a call from native code, such as partial's.
SHORTCUT = f"""
import sys, torch, gemmsmith
from functools import partial

a, b, c = (torch.randn(4, 4, device="{PLACE}") for _ in range(3))
entered = []
sys.setprofile(lambda frame, *_: entered.append(frame.f_code.co_name))
first = gemmsmith.gemm(a, b, c, alpha=2.0)
assert "gemm" in entered
entered.clear()
assert torch.equal(partial(gemmsmith.gemm, a, b, c, alpha=2.0)(), first)
assert "gemm" not in entered
assert torch.equal(partial(gemmsmith.gemm, a, b, c=c, alpha=2.0)(), first)
gemmsmith.gemm(a, b, out=c)
partial(gemmsmith.gemm, a, b, out=a)()
"""


def test_a_repeated_call_needs_no_python_frame():
    """In a new process, since torch.export may leave its own evaluator of frames behind."""
    done = subprocess.run([sys.executable, "-c", SHORTCUT], capture_output=True, text=True)
    assert "ValueError: the output overlaps a" in done.stderr


def test_compiling_gemm_itself_captures_a_repeated_call():
    a, graphs = tensor(4, 4).detach(), []
    expected = gemmsmith.gemm(a, a)
    compiled = torch.compile(gemmsmith.gemm, backend=lambda x, _: graphs.append(x) or x)
    assert torch.equal(compiled(a, a), expected)
    assert len(graphs) == 1
