"""Python's callables as the kernels of `ballast.invoke`."""

import gc
import threading
import weakref

import numpy as np
import pytest
import torch
from torch import from_dlpack

import ballast

pytestmark = pytest.mark.skipif(not ballast.has_compiler(), reason="needs the compiler")

IN_PLACE = "ballast-host-pipeline{in-place}"
PIPELINES = [IN_PLACE, "ballast-host-pipeline{reference}"]

ONE_KERNEL = """
func.func @main(%x: tensor<?x2xf32>) -> tensor<?x2xf32> {
  %y = ballast.invoke "f" ins(%x : tensor<?x2xf32>) -> tensor<?x2xf32>
  %z = arith.addf %y, %y : tensor<?x2xf32>
  return %z : tensor<?x2xf32>
}
"""


class Replaceable:
    """A program of `ONE_KERNEL`, whose kernel is whatever `run` was last given."""

    def __init__(self):
        self.store = ballast.Store()
        self.program = self.store.load_program(
            ballast.Module(ONE_KERNEL, name="one.mlir"), kernels={"f": lambda x: self.kernel(x)}
        )

    def run(self, kernel, x=None):
        self.kernel = kernel
        return self.program.call("main", torch.ones(3, 2) if x is None else x)[0]


@pytest.fixture(scope="module")
def one():
    return Replaceable()


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_operands_and_results(pipeline):
    source = """
    ballast.parameter @w : tensor<2x3xbf16> = dense<1.0>
    func.func @main(%x: tensor<?xi32>, %mask: tensor<?xi1>, %n: i64, %f: f64, %b: i1)
        -> (tensor<?xi32>, index, tensor<i64>) {
      %w = ballast.get @w : !ballast.ref<2x3xbf16>
      %t = ballast.transpose %w [1, 0] : !ballast.ref<2x3xbf16> to !ballast.ref<3x2xbf16>
      %old = ballast.read %t : tensor<3x2xbf16>
      %r:3 = ballast.invoke "select"
          ins(%x, %mask, %n, %f, %b : tensor<?xi32>, tensor<?xi1>, i64, f64, i1)
          outs(%old : tensor<3x2xbf16>) -> tensor<3x2xbf16>, tensor<?xi32>, tensor<i64>
      ballast.inplace %t = %r#0 : tensor<3x2xbf16>
      %c0 = arith.constant 0 : index
      %size = tensor.dim %r#1, %c0 : tensor<?xi32>
      return %r#1, %size, %r#2 : tensor<?xi32>, index, tensor<i64>
    }
    """

    def select(x, mask, n, f, b, w):
        assert [(type(each), each) for each in (n, f, b)] == [(int, -5), (float, 0.5), (bool, True)]
        from_dlpack(w)[0, 1] += 1
        return torch.utils.dlpack.to_dlpack(from_dlpack(x)[from_dlpack(mask)]), np.array(n)

    store = ballast.Store()
    pipeline = pipeline.replace("{in-place}", "")
    program = store.load_program(source, pipeline=pipeline, kernels={"select": select})
    for values in ([-1, 2, -3], [1], []):
        x = torch.tensor(values, dtype=torch.int32)
        kept, size, n = program.call("main", x, x < 0, -5, 0.5, True)
        assert kept.tolist() == x[x < 0].tolist()
        assert (size.tolist(), n.tolist()) == (len(kept.tolist()), -5)
    assert store.read("w").tolist() == [[1, 1, 1], [4, 1, 1]]


def updates(refs, types):
    """Text that lets the kernel "step" update all of `refs`."""
    old = ", ".join(f"%old{index}" for index in range(len(refs)))
    listed = ", ".join(types)
    pairs = list(enumerate(zip(refs, types, strict=True)))
    return "\n".join(
        [f"%old{index} = ballast.read {ref} : {kind}" for index, (ref, kind) in pairs]
        + [f'%new:{len(refs)} = ballast.invoke "step" outs({old} : {listed}) -> {listed}']
        + [f"ballast.inplace {ref} = %new#{index} : {kind}" for index, (ref, kind) in pairs]
    )


SURROUNDINGS = {
    "plain": ("UPDATES", 1),
    "branch": ("scf.if %yes {\nUPDATES\n}", 1),
    "loop": (
        """
        %c0 = arith.constant 0 : i64
        %c1 = arith.constant 1 : i64
        %end = scf.while (%i = %c0) : (i64) -> i64 {
          %more = arith.cmpi sle, %i, %c1 : i64
          scf.condition(%more) %i : i64
        } do {
        ^bb0(%i: i64):
          UPDATES
          %next = arith.addi %i, %c1 : i64
          scf.yield %next : i64
        }""",
        2,
    ),
}


@pytest.mark.parametrize(("place", "count"), [("plain", 200), ("branch", 3), ("loop", 3)])
def test_outs_are_updated_in_place_and_count_for_tags(place, count):
    text, trips = SURROUNDINGS[place]
    names = [f"w{index}" for index in range(count)]
    refs = [f"%{name}" for name in [*names, "argument", "variable"]]
    source = "\n".join(
        [f"ballast.parameter @{name} : tensor<4xf32>" for name in names]
        + ["ballast.tag @good"]
        + ["func.func @main(%argument: !ballast.ref<?xf32>, %yes: i1) -> tensor<4xf32> {"]
        + [f"%{name} = ballast.get @{name} : !ballast.ref<4xf32>" for name in names]
        + ['%first = ballast.invoke "zeros" -> tensor<4xf32>']
        + ["%variable = ballast.var %first : tensor<4xf32>"]
        + [
            text.replace(
                "UPDATES",
                updates(refs, ["tensor<4xf32>"] * count + ["tensor<?xf32>", "tensor<4xf32>"]),
            )
        ]
        + ["%last = ballast.read %variable : tensor<4xf32>", "return %last : tensor<4xf32>", "}"]
    )
    tensors = [torch.zeros(4) for _ in refs]

    def step(*outs):
        outs = [from_dlpack(each) for each in outs]
        assert [each.data_ptr() for each in outs] == [each.data_ptr() for each in tensors]
        torch._foreach_add_(outs, 1)

    store = ballast.Store()
    kernels = {"step": step, "zeros": lambda: [tensors[-1]]}
    program = store.load_program(source, pipeline=IN_PLACE, kernels=kernels)
    assert program.remarks == []
    for name, tensor in zip(names, tensors, strict=False):
        store.bind(name, tensor, reports_writes=True)
    store.backup("good")
    (last,) = program.call("main", tensors[-2], True)
    assert last.torch().data_ptr() == tensors[-1].data_ptr()
    assert torch.stack(tensors).unique().tolist() == [trips]
    store.restore("good")
    assert torch.stack(tensors[:count]).unique().tolist() == [0]


def test_an_old_value_that_is_still_needed_breaks_the_guarantee():
    source = f"""
    ballast.parameter @w : tensor<4xf32> = dense<1.0>
    func.func @main() -> tensor<4xf32> {{
      %w = ballast.get @w : !ballast.ref<4xf32>
      {updates(["%w"], ["tensor<4xf32>"])}
      %y = ballast.invoke "same" ins(%old0 : tensor<4xf32>) -> tensor<4xf32>
      return %y : tensor<4xf32>
    }}
    """
    kernels = {"step": lambda w: from_dlpack(w).add_(1)[:0].tolist(), "same": lambda x: [x]}
    store = ballast.Store()
    with pytest.raises(ballast.Error, match=r"cannot stay in place: .* parameter @w"):
        store.load_program(source, pipeline=IN_PLACE, kernels=kernels)
    assert store.load_program(source, kernels=kernels).call("main")[0].tolist() == [1] * 4
    assert store.read("w").tolist() == [2] * 4


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_variables_share_the_memory_of_results_and_arguments(pipeline):
    source = """
    func.func @main(%x: tensor<?x4xf32>, %rows: tensor<1xi64>)
        -> (tensor<?x4xf32>, tensor<1x4xf32>) {
      %v = ballast.var %x : tensor<?x4xf32>
      %flat = ballast.reshape %v : !ballast.ref<?x4xf32> to !ballast.ref<?xf32>
      %all = ballast.read %flat : tensor<?xf32>
      %y = ballast.invoke "double" ins(%all : tensor<?xf32>) -> tensor<?x4xf32>
      %picked = ballast.rows %v[%rows : tensor<1xi64>]
          : !ballast.ref<?x4xf32> to !ballast.ref<1x4xf32>
      %row = ballast.read %picked : tensor<1x4xf32>

      %u = ballast.var %y : tensor<?x4xf32>
      %target = ballast.rows %u[%rows : tensor<1xi64>]
          : !ballast.ref<?x4xf32> to !ballast.ref<1x4xf32>
      ballast.inplace %target = %row : tensor<1x4xf32>
      %now = ballast.read %u : tensor<?x4xf32>
      %z = ballast.invoke "double" ins(%now : tensor<?x4xf32>) -> tensor<?x4xf32>
      return %z, %row : tensor<?x4xf32>, tensor<1x4xf32>
    }
    """
    x = torch.arange(8.0).view(2, 4)
    addresses = [x.data_ptr()]

    def double(given):
        given = from_dlpack(given)
        result = given.view(-1, 4) * 2
        addresses.extend([given.data_ptr(), result.data_ptr()])
        return [result]

    program = ballast.Store().load_program(source, pipeline=pipeline, kernels={"double": double})
    z, row = program.call("main", x, torch.tensor([1]))
    assert (z.tolist(), row.tolist()) == ([[0, 4, 8, 12], [8, 10, 12, 14]], [[4, 5, 6, 7]])
    if pipeline == IN_PLACE:
        assert addresses[0::2] == [*addresses[1::2], z.torch().data_ptr()]


def test_ordered_kernels_keep_their_order_among_equal_updates():
    count = 24
    lines = [f"ballast.parameter @w{index} : tensor<i64> = dense<0>" for index in range(count)]
    lines += ["func.func @main() {"]
    lines += [f'%n{index} = ballast.invoke ordered "next" -> tensor<i64>' for index in range(count)]
    for index in reversed(range(count)):
        lines += [
            f"%w{index} = ballast.get @w{index} : !ballast.ref<i64>",
            f"ballast.inplace %w{index} = %n{index} : tensor<i64>",
        ]
    lines += [
        '%unused = ballast.invoke ordered "next" -> tensor<i64>',
        'ballast.invoke ordered "skip"',
    ]
    lines += ["return", "}"]
    numbers = iter(range(100))
    store = ballast.Store()
    kernels = {"next": lambda: [np.array(next(numbers))], "skip": lambda: [next(numbers)][:0]}
    store.load_program("\n".join(lines), kernels=kernels).call("main")
    drawn = [store.read(f"w{index}").tolist() for index in range(count)]
    assert [*drawn, next(numbers)] == [*range(count), count + 2]


def test_results_are_released_after_their_last_use_or_a_failure():
    source = """
    func.func @main() {
      %a = ballast.invoke "new" -> tensor<2xf64>
      %b = ballast.invoke "new" ins(%a : tensor<2xf64>) -> tensor<2xf64>
      %v = ballast.var %b : tensor<2xf64>
      %view = ballast.bitcast %v : !ballast.ref<2xf64> to !ballast.ref<2xi64>
      %bits = ballast.read %view : tensor<2xi64>
      %c = ballast.invoke "new" ins(%bits : tensor<2xi64>) -> tensor<2xf64>
      ballast.invoke ordered "fail" ins(%c : tensor<2xf64>)
      return
    }
    """
    made = []

    def new(*_):
        array = np.zeros(2)
        made.append(weakref.ref(array))
        return [array]

    def fail(_):
        raise ValueError([each() is not None for each in made])

    program = ballast.Store().load_program(source, kernels={"new": new, "fail": fail})
    with pytest.raises(ballast.Error, match=r"\[False, False, True\]"):
        program.call("main")
    assert [each() for each in made] == [None] * 3


def test_each_result_of_a_call_is_freed_by_itself():
    source = """
    func.func @main() -> (tensor<2xf64>, tensor<2xf64>) {
      %a, %b = ballast.invoke "new" -> tensor<2xf64>, tensor<2xf64>
      return %a, %b : tensor<2xf64>, tensor<2xf64>
    }
    """
    arrays = [np.zeros(2), np.ones(2)]
    made = list(map(weakref.ref, arrays))
    kernels = {"new": lambda: [arrays.pop(0), arrays.pop()]}
    kept = ballast.Store().load_program(source, kernels=kernels).call("main")[1]
    assert [each() is None for each in made] == [True, False]
    assert kept.tolist() == [1, 1]


def test_a_result_that_is_not_the_kernels_to_give_is_copied(one):
    x, constant = torch.ones(3, 2), np.ones((3, 2), np.float32)
    constant.flags.writeable = False
    for kernel in (lambda given: [from_dlpack(given)[1:]], lambda _: [constant[1:]]):
        assert one.run(kernel, x).tolist() == [[2, 2]] * 2
    assert x.tolist() == constant.tolist() == [[1, 1]] * 3


@pytest.mark.parametrize(
    ("results", "message"),
    [
        ([], "gave 0 of its 1 results"),
        ([torch.ones(1, 2), torch.ones(1, 2)], "more than its 1 result"),
        ([torch.ones(1, 3)], r"result 0 has type F32 \[\?, 2\], but was given F32 \[1, 3\]"),
        ([torch.ones(1, 2).int()], "the element types differ"),
        ([torch.ones(2, 2).T], "result 0 is not dense and row-major"),
        ([3], "result 0 is neither an unused DLPack capsule nor a tensor"),
        (torch.ones(1, 2), "has to return a list or a tuple"),
    ],
)
def test_wrong_results(one, results, message):
    with pytest.raises(ballast.Error, match=f"one.mlir:3:8: kernel 'f' .*{message}"):
        one.run(lambda _: results)


def test_exceptions(one):
    def raising(error):
        def kernel(x):
            x = from_dlpack(x)
            raise error

        return kernel

    cause = ValueError("too odd")
    with pytest.raises(ballast.Error) as caught:
        one.run(raising(cause))
    assert str(caught.value) == "one.mlir:3:8: kernel 'f' failed: ValueError: too odd"
    assert caught.value.__cause__ is cause
    # A debugger would otherwise show a tensor whose memory is gone.
    assert "x" not in cause.__traceback__.tb_next.tb_frame.f_locals
    with pytest.raises(KeyboardInterrupt):
        one.run(raising(KeyboardInterrupt()))


def test_a_kernel_cannot_use_its_store_but_may_drop_earlier_results(one):
    for use in (
        lambda: one.store.backup("any"),
        lambda: one.program.call("main", torch.ones(1, 2)),
    ):
        with pytest.raises(ballast.Error, match="a kernel cannot use the store"):
            one.run(lambda _, use=use: use())
    earlier = [one.run(lambda _: [torch.ones(1, 2)])]
    assert one.run(lambda _: earlier.clear() or [torch.ones(1, 2)]).tolist() == [[2, 2]]


def test_threads_call_and_release_at_once():
    def kernel(x):
        return [np.full((1, 2), threading.get_ident() % 1000, np.float32)]

    program = ballast.Store().load_program(ONE_KERNEL, kernels={"f": kernel})
    right = []

    def work():
        results = (program.call("main", np.ones((1, 2), np.float32))[0] for _ in range(200))
        right.append(
            all(each.tolist()[0][0] == threading.get_ident() % 1000 * 2 for each in results)
        )

    threads = [threading.Thread(target=work) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert right == [True] * 3


def test_a_missing_kernel_is_an_error_at_load():
    with pytest.raises(ballast.Error, match="invokes kernel 'f', which `kernels` lacks"):
        ballast.Store().load_program(ONE_KERNEL, kernels={"g": print})


def test_a_cycle_through_a_kernel_is_collected():
    owner = weakref.ref(Replaceable())
    gc.collect()
    assert owner() is None


def test_pytorchs_threads_give_the_same_bits():
    x = torch.randn(1 << 19, 2)
    program = ballast.Store().load_program(
        ONE_KERNEL, kernels={"f": lambda given: [given]}, torch_threads=True
    )
    before = torch.get_num_threads()
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            assert torch.equal(program.call("main", x)[0].torch(), x + x)
    finally:
        torch.set_num_threads(before)
