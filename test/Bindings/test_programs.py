"""Compiling and calling programs, on the host and on the stand-in for libcudart."""

import gc
import itertools
import os
import subprocess
import sys

import numpy as np
import pytest
import torch

import ballast

needs_compiler = pytest.mark.skipif(not ballast.has_compiler(), reason="needs the compiler")
DOUBLE = os.environ.get("BALLAST_CUDA_DOUBLE")
needs_double = pytest.mark.skipif(not DOUBLE, reason="needs BALLAST_CUDA_DOUBLE")

SOURCE = """
ballast.parameter @w : tensor<4xbf16> = dense<1.0>
ballast.parameter @steps : tensor<i64> = dense<0>
ballast.tag @good

func.func @add(%update: tensor<4xbf16>) -> (tensor<4xbf16>, tensor<4xbf16>) {
  %w = ballast.get @w : !ballast.ref<4xbf16>
  %old = ballast.read %w : tensor<4xbf16>
  %new = arith.addf %old, %update : tensor<4xbf16>
  ballast.inplace %w = %new : tensor<4xbf16>
  return %old, %new : tensor<4xbf16>, tensor<4xbf16>
}

func.func @assign(%target: !ballast.ref<?xf32>, %value: tensor<?xf32>) {
  ballast.inplace %target = %value : tensor<?xf32>
  return
}

func.func @echo(%a: i1, %b: i8, %c: index, %d: bf16) -> (i1, i8, index, bf16) {
  return %a, %b, %c, %d : i1, i8, index, bf16
}
"""
ONES = torch.ones(4, dtype=torch.bfloat16)


@pytest.fixture(scope="module")
def program():
    return ballast.Store().load_program(SOURCE)


@needs_compiler
def test_module(tmp_path):
    (tmp_path / "m.mlirbc").write_bytes(ballast.Module(SOURCE).bytecode())
    module = ballast.Module(tmp_path / "m.mlirbc")
    before = module.text()
    assert "ballast.inplace" in before
    with pytest.raises(ballast.Error, match="no-such-pass"):
        module.run_passes("no-such-pass")
    ballast.Store().load_program(module)
    assert str(module) == before

    module.run_passes("ballast-host-pipeline")
    assert module.object_code().startswith(b"\x7fELF")
    lowered = ballast.Store().load_program(module, pipeline="")
    assert lowered.call("add", ONES)[1].tolist() == [2] * 4


@needs_compiler
def test_errors_and_remarks_have_their_place():
    with pytest.raises(ballast.Error, match=r"mine\.mlir:2:\d+"):
        ballast.Module("\nnonsense", name="mine.mlir")
    module = ballast.Module(
        """ballast.parameter @w : tensor<f32>
        func.func private @unknown(!ballast.ref<f32>)
        func.func @main() {
          %w = ballast.get @w : !ballast.ref<f32>
          call @unknown(%w) : (!ballast.ref<f32>) -> ()
          return
        }""",
        name="mine.mlir",
    )
    module.run_passes("ballast-resolve-inplace")
    assert any("mine.mlir:" in remark for remark in module.remarks)


@needs_compiler
def test_a_program_shares_what_python_declared():
    store, state = ballast.Store(), {"w": ONES * 3, "steps": torch.tensor(5)}
    store.adopt(state)
    program = store.load_program(SOURCE)
    store.backup("good")
    old, new = program.call("add", ONES)
    assert (old.tolist(), new.torch().tolist(), state["w"].tolist()) == ([3] * 4, [4] * 4, [4] * 4)
    store.restore("good")
    assert (state["w"].tolist(), new.tolist()) == ([3] * 4, [4] * 4)


@needs_compiler
def test_numbers(program):
    results = program.call("echo", True, 255, -(2**63), 0.1)
    assert [result.item() for result in results] == [True, -1, -(2**63), 0.10009765625]
    assert program.functions["assign"].arguments[0] == ballast.ValueType(
        "reference", "float32", (None,)
    )


@needs_compiler
@pytest.mark.parametrize("step", [1, 2])
def test_references_are_written_in_place(program, step):
    base = torch.zeros(6)
    expected, value = base.clone(), torch.arange(12.0)[: 12 // step : 2]
    expected[::step] = value
    assert program.call("assign", base[::step], value) == []
    assert torch.equal(base, expected)
    assert base._version > 0


WRITERS = """
ballast.parameter @a : tensor<2xf32>
ballast.parameter @b : tensor<2xf32>
ballast.parameter @other_name : tensor<2xf32> attributes {aliases = ["c"]}
ballast.tag @only_b covers [@b]

func.func @read() -> tensor<2xf32> {
  %a = ballast.get @a : !ballast.ref<2xf32>
  %value = ballast.read %a : tensor<2xf32>
  %sum = arith.addf %value, %value : tensor<2xf32>
  ballast.backup @only_b
  return %sum : tensor<2xf32>
}

func.func private @add(%to: !ballast.ref<2xf32>, %x: tensor<2xf32>) {
  %old = ballast.read %to : tensor<2xf32>
  %new = arith.addf %old, %x : tensor<2xf32>
  ballast.inplace %to = %new : tensor<2xf32>
  return
}

func.func @add_a_to_c() {
  %a = ballast.get @a : !ballast.ref<2xf32>
  %c = ballast.get @other_name : !ballast.ref<2xf32>
  %x = ballast.read %a : tensor<2xf32>
  call @add(%c, %x) : (!ballast.ref<2xf32>, tensor<2xf32>) -> ()
  return
}

func.func @restore() {
  ballast.restore @only_b
  return
}

func.func @fail(%ok: i1) {
  %a = ballast.get @a : !ballast.ref<2xf32>
  %zeros = arith.constant dense<0.0> : tensor<2xf32>
  ballast.inplace %a = %zeros : tensor<2xf32>
  cf.assert %ok, "it failed"
  return
}
"""


def test_a_write_renews_the_autograd_version_of_each_tied_tensor():
    first = torch.ones(2)
    second = first.data.requires_grad_()  # The same memory, with a version of its own.
    store = ballast.Store()
    store.adopt({"first": first, "second": second})
    loss = (second * second).sum()
    store.write("first", torch.zeros(2))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@needs_compiler
def test_a_call_renews_the_autograd_versions_of_what_it_may_write():
    store, state = ballast.Store(), {name: torch.ones(2, requires_grad=True) for name in "abc"}
    store.adopt(state)
    program = store.load_program(WRITERS)

    def list_stale(call):
        losses = {name: (x * x).sum() for name, x in state.items()}
        call()
        stale = []
        for name, loss in losses.items():
            try:
                loss.backward()
            except RuntimeError as error:
                assert "modified by an inplace operation" in str(error)
                stale.append(name)
        return stale

    def fail():
        with pytest.raises(ballast.Error, match="it failed"):
            program.call("fail", False)

    assert list_stale(lambda: program.call("read")) == []
    assert list_stale(lambda: program.call("add_a_to_c")) == ["c"]
    assert list_stale(lambda: program.call("restore")) == ["b"]
    assert list_stale(fail) == ["a"]


BASE = np.zeros(4, np.float32)


@needs_compiler
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nope"], "no function 'nope'; it has .*'add'"),
        (["add"], "takes 1 argument, but was given 0"),
        (["add", torch.ones(4)], "argument 0 of 'add' has type BF16"),
        (["echo", True, 256, 0, 0], "argument 1 of 'echo' is int8, which cannot hold 256"),
        (["assign", BASE, torch.ones(3)], "shape"),
        (["assign", BASE[:3], BASE[1:]], "overlaps argument 1"),
        (["assign", BASE[::2], BASE[:2]], "may overlap argument 1"),
        (["assign", torch.ones(1).expand(4), BASE], "one element twice"),
        (["assign", np.frombuffer(bytes(16), np.float32), BASE], "is read-only"),
    ],
)
def test_a_refused_call_leaves_the_program_usable(program, arguments, message):
    with pytest.raises(ballast.Error, match=message):
        program.call(*arguments)
    assert program.call("echo", False, 1, 2, 3)[2].item() == 2


@needs_compiler
@pytest.mark.parametrize("order", list(itertools.permutations(["store", "program", "result"])))
def test_any_order_of_deletion(order):
    held = {"store": ballast.Store()}
    held["program"] = held["store"].load_program(SOURCE)
    held["store"].bind("w", ONES.clone())
    held["result"] = held["program"].call("add", ONES)[1].torch()
    for name in order:
        del held[name]
        gc.collect(0)
        if "program" in held:
            old, new = held["program"].call("add", ONES)
            assert torch.equal(old.torch() + 1, new.torch())
        if "store" in held:
            assert held["store"].read("w").tolist()[0] >= 2
        if "result" in held:
            assert held["result"].tolist() == [2] * 4


def run_on_double(body):
    """The double's symbols become global, so it stays out of the process that has PyTorch."""
    start = f"import ballast, numpy\nstore = ballast.Store('cuda', cuda_library={DOUBLE!r})\n"
    return subprocess.check_output([sys.executable, "-c", start + body], text=True).splitlines()


@needs_double
def test_a_cuda_store_on_the_double():
    lines = run_on_double("""
table = store.declare_table("t", "float32", [2], keys=["a", "b"], fill=1)
store.declare("u", "float32", [2, 2])
moved = store.move({"x": numpy.zeros([2, 2])}, "float32")["x"]
print(moved, moved.__dlpack_device__())
store.bind("u", moved)
store.write("u", numpy.zeros([2, 2], "f4"))
table.update(["b"], numpy.array([[2, 3]], "f4"))
store.swap("t", "u")
print(store.read("u").tolist(), table.gather(["b"]).tolist())
""")
    assert lines == [
        "<ballast.Tensor float32 [2, 2] on cuda:0> (2, 0)",
        "[[1.0, 1.0], [2.0, 3.0]] [[0.0, 0.0]]",
    ]


@needs_double
def test_adopting_allocates_nothing_on_the_double():
    lines = run_on_double(f"""
import ctypes
model = store.move({{"w": numpy.ones(1000), "b": numpy.ones(10)}})
count = ctypes.CDLL({DOUBLE!r}).cudaDoubleCalls
before = count(b"cudaMalloc")
store.adopt(model)
print(count(b"cudaMalloc") - before, store.read("b").numpy().sum())
""")
    assert lines == ["0 10.0"]


@needs_double
def test_overwriting_in_place_needs_no_second_buffer():
    lines = run_on_double(f"""
import ctypes
pinned = ctypes.CDLL({DOUBLE!r}).cudaDoublePinnedBytes
for option in ({{}}, {{"overwrite_in_place": True}}):
    store = ballast.Store("cuda", cuda_library={DOUBLE!r}, **option)
    store.declare("w", "uint8", [1 << 20])
    store.declare_tag("t")
    before = pinned()
    for step in range(3):
        store.write("w", numpy.full(1 << 20, step, "u1"))
        store.backup("t")
    print(pinned() - before, store.peek("t", "w").numpy().min())
""")
    (default, first), (in_place, second) = (map(int, line.split()) for line in lines)
    assert (first, second) == (2, 2)
    assert default - in_place >= 1 << 20


# Stands in for `torch.cuda`, with streams of the double, which runs a copy only once it is awaited.
STREAMS = f"""
import ctypes, sys, threading, types
from ctypes import byref, c_size_t, c_void_p
cuda, thread = ctypes.CDLL({DOUBLE!r}), threading.local()
class Stream:
    def __init__(self, is_default=False):
        self.handle = c_void_p()
        assert is_default or cuda.cudaStreamCreateWithFlags(byref(self.handle), 1) == 0
        self.cuda_stream = self.handle.value or 0
    def wait_stream(self, other):
        event = c_void_p()
        assert cuda.cudaEventCreateWithFlags(byref(event), 2) == 0
        assert cuda.cudaEventRecord(event, other.handle) == 0
        assert cuda.cudaStreamWaitEvent(self.handle, event, 0) == 0
default = Stream(is_default=True)
sys.modules["torch.cuda"] = types.SimpleNamespace(
    is_initialized=lambda: True,
    is_current_stream_capturing=lambda: False,
    default_stream=lambda device: default,
    current_stream=lambda device: getattr(thread, "stream", default),
)
"""


@needs_compiler
@needs_double
def test_ops_wait_for_the_current_stream_of_their_thread(tmp_path):
    lines = run_on_double(f"""{STREAMS}
program = store.load_program({SOURCE!r}, pipeline="ballast-cuda-pipeline{{host-compute}}")
steps, *numbers = store.move([numpy.array(number) for number in range(8)])
store.bind("steps", steps)
path = {str(tmp_path)!r}
def saved():
    return ballast.open_checkpoint(path).read("steps")
def call():
    program.call("echo", True, 0, 0, 0.0)
    thread.stream = default
    return store.read("steps")
ops = [
    lambda: store.read("steps"),
    lambda: store.backup("good") or store.peek("good", "steps"),
    lambda: store.save(path) or saved(),
    lambda: store.save_in_background(path).result() or saved(),
    lambda: store.restore("good") or cuda.cudaDeviceSynchronize() or store.read("steps"),
    call,
]
def work(op, number):
    thread.stream = Stream()
    target, source = (c_void_p(x._array.address) for x in (steps, number))
    assert cuda.cudaMemcpyAsync(target, source, c_size_t(8), 4, thread.stream.handle) == 0
    print(op().item())
assert cuda.cudaDeviceSynchronize() == 0
for pair in zip(ops, numbers):
    worker = threading.Thread(target=work, args=pair)
    worker.start()
    worker.join()
""")
    assert lines == ["1", "2", "3", "4", "2", "6"]


@needs_double
def test_a_full_gpu_empties_pytorchs_cache(monkeypatch):
    monkeypatch.setenv("CUDA_DOUBLE_MEMORY", str(8 << 20))
    lines = run_on_double(f"""{STREAMS}
cached = c_void_p()
sys.modules["torch.cuda"].empty_cache = lambda: print("emptied", cuda.cudaFree(cached))
store.declare("w", "uint8", [3 << 20])
value = numpy.ones(3 << 20, "u1")
for op in (lambda: store.write("w", value), lambda: store.move([value])):
    assert cuda.cudaMalloc(byref(cached), c_size_t((7 << 20) - cuda.cudaDoubleDeviceBytes())) == 0
    op()
""")
    assert lines == ["emptied 0"] * 2


@needs_compiler
@needs_double
def test_a_call_takes_a_moved_batch_on_the_double():
    lines = run_on_double(f"""
class Foreign:
    def __init__(self, tensor):
        self.__dlpack__ = tensor.__dlpack__
program = store.load_program({SOURCE!r}, pipeline="ballast-cuda-pipeline{{host-compute}}")
(update,) = store.move([numpy.arange(4.0)], "bfloat16")
print(program.call("add", update)[1].tolist())
print(program.call("add", Foreign(update))[1].tolist())
""")
    assert lines == ["[1.0, 2.0, 3.0, 4.0]", "[1.0, 3.0, 5.0, 7.0]"]


@needs_compiler
def test_every_thread_takes_the_callers_floating_point_modes():
    tiny = torch.full((1 << 22,), 1e-39)
    store = ballast.Store(threads=4)
    store.adopt({"x": tiny})
    program = store.load_program("""
    func.func @double() {
      %x = ballast.capture "x" : !ballast.ref<4194304xf32>
      %old = ballast.read %x : tensor<4194304xf32>
      %new = arith.addf %old, %old : tensor<4194304xf32>
      ballast.inplace %x = %new : tensor<4194304xf32>
      return
    }""")
    program.call("double")  # This starts the threads, in the default modes.
    assert tiny.all()
    if not torch.set_flush_denormal(True):
        pytest.skip("this processor cannot flush subnormal numbers")
    try:
        program.call("double")
    finally:
        torch.set_flush_denormal(False)
    assert not tiny.any()
