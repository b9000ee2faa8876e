"""What tags hold after a call that fails, and the failures that only an embedder can cause."""

import numpy as np
import pytest

import ballast

pytestmark = pytest.mark.skipif(not ballast.has_compiler(), reason="needs the compiler")

# In a body, COUNT adds 1 to @w, and ALLOCATE(i) needs as many elements as %sizes[%i] says.
TEMPLATE = """
ballast.parameter @w : tensor<i64> = dense<0>
ballast.parameter @sum : tensor<i64> = dense<0>
ballast.tag @t covers [@w]
ballast.tag @u covers [@w]
func.func @main(%sizes: tensor<3xindex>) {
  %w = ballast.get @w : !ballast.ref<i64>
  %sum = ballast.get @sum : !ballast.ref<i64>
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %one = arith.constant 1 : i64
  %ones = arith.constant dense<1> : tensor<i64>
  BODY
  return
}
"""
COUNT = """
  %old# = ballast.read %w : tensor<i64>
  %new# = arith.addi %old#, %ones : tensor<i64>
  ballast.inplace %w = %new# : tensor<i64>
"""
ALLOCATE = """
  %size# = tensor.extract %sizes[INDEX] : tensor<3xindex>
  %room# = tensor.empty(%size#) : tensor<?xi64>
  %full# = linalg.fill ins(%one : i64) outs(%room# : tensor<?xi64>) -> tensor<?xi64>
  %last# = ballast.read %sum : tensor<i64>
  %next# = linalg.reduce { arith.addi } ins(%full# : tensor<?xi64>)
      outs(%last# : tensor<i64>) dimensions = [0]
  ballast.inplace %sum = %next# : tensor<i64>
"""
LOOP = "scf.for %i = %c0 to %c3 step %c1 {"
BACKUP = "ballast.backup @t"
TOO_MANY = 2**55


def allocate(index):
    return ALLOCATE.replace("INDEX", index)


def start(steps):
    """@t holds 10, @u holds 20, and @w is 30."""
    body = "\n".join(step.replace("#", str(number)) for number, step in enumerate(steps))
    store = ballast.Store()
    program = store.load_program(TEMPLATE.replace("BODY", body))
    for value, tag in ((10, "t"), (20, "u")):
        store.write("w", np.array(value))
        store.backup(tag)
    store.write("w", np.array(30))
    return store, program


@pytest.mark.parametrize(
    ("steps", "failing", "kept"),
    [
        ([LOOP, allocate("%i"), COUNT, BACKUP, "}"], 2, 32),
        ([LOOP, BACKUP, COUNT, allocate("%i"), "}"], 1, 31),
        ([BACKUP, COUNT, allocate("%c0"), BACKUP], 0, 30),
        ([BACKUP, allocate("%c0"), "ballast.drop @t"], 0, 30),
        ([BACKUP, allocate("%c0"), "ballast.copy @u to @t"], 0, 30),
        ([allocate("%c0"), BACKUP], 0, 10),
        ([LOOP, allocate("%i"), BACKUP, "}"], 0, 10),
        ([LOOP, allocate("%i"), "ballast.drop @t", "}"], 0, 10),
        ([LOOP, allocate("%i"), "ballast.copy @u to @t", "}"], 0, 10),
    ],
    ids=range(9),
)
def test_a_lack_of_memory_leaves_the_last_backup_that_ran(steps, failing, kept):
    store, program = start(steps)
    sizes = np.ones(3, np.int64)
    sizes[failing] = TOO_MANY
    with pytest.raises(ballast.Error, match=r"memory|allocate"):
        program.call("main", sizes)
    store.restore("t")
    assert store.read("w").item() == kept


def test_a_backup_over_the_budget_leaves_the_one_before():
    # The first backup shares the entry of @u, so only the second needs room.
    store, program = start([BACKUP, COUNT, BACKUP])
    store.restore("u")
    store.drop("t")
    store.set_tag_budget(8)
    with pytest.raises(ballast.Error, match="budget"):
        program.call("main", np.ones(3, np.int64))
    assert store.peek("t", "w").item() == 20


SPARSE = """
#layout = #sparse_tensor.encoding<{map = (i, j) -> (LEVELS)}>
ballast.parameter @m : tensor<2x3xf32, #layout>
func.func @main() -> tensor<2x3xf32> {
  %m = ballast.get @m : !ballast.ref<2x3xf32, #layout>
  %sparse = ballast.read %m : tensor<2x3xf32, #layout>
  %dense = sparse_tensor.convert %sparse : tensor<2x3xf32, #layout> to tensor<2x3xf32>
  return %dense : tensor<2x3xf32>
}
"""
CSR = "i : dense, j : compressed"
COO = "i : compressed(nonunique), j : singleton(soa)"


@pytest.mark.parametrize(
    ("levels", "good", "faults"),
    [
        (
            CSR,
            {"crow_indices": [0, 2, 3], "col_indices": [0, 2, 1]},
            [
                ("crow_indices", [0, 9, 3], "does not rise"),
                ("crow_indices", [0, -1, 3], "does not rise"),
                ("crow_indices", [1, 2, 3], "does not rise"),
                ("crow_indices", [0, 2, 2], "does not rise"),
                ("col_indices", [0, 3, 1], "outside a dimension of size 3"),
                ("col_indices", [-1, 2, 1], "outside a dimension of size 3"),
                ("col_indices", [2, 2, 1], "out of order"),
            ],
        ),
        (
            COO,
            {"indices": [[0, 0, 1], [0, 2, 1]]},
            [
                ("indices", [[0, 0, 2], [0, 2, 1]], "outside a dimension of size 2"),
                ("indices", [[0, 0, 1], [0, 2, 2**40]], "outside a dimension of size 3"),
                ("indices", [[0, 1, 0], [0, 1, 2]], "out of order"),
                ("indices", [[0, 0, 1], [2, 2, 1]], "out of order"),
            ],
        ),
    ],
    ids=["csr", "coo"],
)
def test_sparse_parts_are_checked(levels, good, faults):
    def load(values):
        store = ballast.Store()
        program = store.load_program(SPARSE.replace("LEVELS", levels))
        store.write("m.values", np.array(values, np.float32))
        for part, indices in good.items():
            store.write(f"m.{part}", np.array(indices))
        return store, program

    store, program = load([5, 6, 7])
    for part, indices, message in faults:
        store.write(f"m.{part}", np.array(indices))
        with pytest.raises(ballast.Error, match=f"'{part}' .*{message}"):
            program.call("main")
        store.write(f"m.{part}", np.array(good[part]))
        assert program.call("main")[0].tolist() == [[5, 0, 6], [0, 7, 0]]
    with pytest.raises(ballast.Error, match="another number of entries"):
        load([5, 6])[1].call("main")
