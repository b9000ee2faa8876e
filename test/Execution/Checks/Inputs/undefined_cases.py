"""Runs each op on inputs that are just right, and on inputs that upstream leaves undefined.

Usage: undefined_cases.py FOLDER [OPTIONS OF ballast-run]. The right values are NumPy's. A failure
has to name its cause, and the line that is marked HERE.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

ROW, MATRIX = np.array([5, 6, 7, 8]), np.arange(6).reshape(2, 3)
LEAST = -(2**31)
PRELUDE = """!v = tensor<?xi32>
!m = tensor<?x?xi32>
#each = affine_map<(i) -> (i)>
"""
GATHER = """%n = tensor.empty() : tensor<2xi32>
  %r = linalg.generic {{indexing_maps = [#each, #each], iterator_types = ["parallel"]}}
      ins({} : tensor<2xindex>) outs(%n : tensor<2xi32>) {{
  ^bb0(%at: index, %old: i32):
    %i = linalg.index 0 : index
    %moved = arith.{} %b, %i : index
    %x = tensor.extract %a[{}] : !v // HERE
    linalg.yield %x : i32
  }} -> tensor<2xi32>"""
POSITIONS = "%p = arith.constant dense<0> : tensor<2xindex>\n  "

# The types of %a, %b and so on; that of %r; the body; right inputs with their result; and wrong
# inputs with a part of the message.
CASES = {
    "extract": (
        ["!v", "index"],
        "i32",
        "%r = tensor.extract %a[%b] : !v // HERE",
        [((ROW, 3), 8)],
        [((ROW, 4), "out of bounds"), ((ROW, -1), "out of bounds"), ((ROW, 2**40), "out of")],
    ),
    "insert": (
        ["tensor<2x3xi32>", "index", "i32"],
        "tensor<2x3xi32>",
        "%r = tensor.insert %c into %a[%b, %b] : tensor<2x3xi32> // HERE",
        [((MATRIX, 1, 9), [[0, 1, 2], [3, 9, 5]])],
        [((MATRIX, 2, 9), "out of bounds in dimension 0")],
    ),
    "slice": (
        ["!v", "index", "index", "index"],
        "!v",
        "%r = tensor.extract_slice %a[%b] [%c] [%d] : !v to !v // HERE",
        [((ROW, 1, 2, 2), ROW[1::2]), ((ROW, 6, 0, 1), []), ((ROW, 3, 4, -1), ROW[::-1])],
        [
            ((ROW, 2, 2, 2), "out of bounds"),
            ((ROW, 2, 4, -1), "out of bounds"),
            ((ROW, 0, -1, 1), "out of bounds"),
            ((ROW, 0, 5, 2**62), "out of bounds"),
        ],
    ),
    "insert_slice": (
        ["!v", "!v", "index", "index"],
        "!v",
        "%r = tensor.insert_slice %b into %a[%c] [%d] [1] : !v into !v // HERE",
        [((ROW, [1, 2], 2, 2), [5, 6, 1, 2])],
        [((ROW, [1, 2], 3, 2), "out of bounds"), ((ROW, [1, 2], 0, 3), "differs in size")],
    ),
    "tiles": (
        ["!v", "index"],
        "!v",
        """%tile = arith.constant dense<1> : tensor<1xi32>
  %r = scf.forall (%i) in (%b) shared_outs(%o = %a) -> !v {
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %tile into %o[%i] [1] [1] : tensor<1xi32> into !v // HERE
    }
  }""",
        [((ROW, 3), [1, 1, 1, 8])],
        [((ROW, 5), "out of bounds")],
    ),
    "loop": (
        ["!v", "index", "index"],
        "i32",
        """%one = arith.constant 1 : index
  %zero = arith.constant 0 : i32
  %r = scf.for %i = %b to %c step %one iter_args(%sum = %zero) -> i32 {
    %x = tensor.extract %a[%i] : !v // HERE
    %next = arith.addi %sum, %x : i32
    scf.yield %next : i32
  }""",
        [((ROW, 1, 4), ROW[1:].sum()), ((ROW, 9, 9), 0)],
        [((ROW, 1, 5), "out of bounds"), ((ROW, -1, 2), "out of bounds")],
    ),
    "gather": (
        ["!v", "index", "tensor<2xindex>"],
        "tensor<2xi32>",
        GATHER.format("%c", "addi", "%at"),
        [((ROW, 0, [3, 0]), ROW[[3, 0]])],
        [((ROW, 0, [0, 4]), "out of bounds"), ((ROW, 0, [2**40, 0]), "out of bounds")],
    ),
    "backwards": (
        ["!v", "index"],
        "tensor<2xi32>",
        POSITIONS + GATHER.format("%p", "subi", "%moved"),
        [((ROW, 1), ROW[1::-1])],
        [((ROW, 0), "out of bounds"), ((ROW, 4), "out of bounds")],
    ),
    "elementwise": (
        ["!v", "!v"],
        "!v",
        "%r = arith.addi %a, %b : !v // HERE",
        [((ROW, ROW), ROW * 2)],
        [((ROW, [1]), "differ in size"), (([1], ROW), "differ in size")],
    ),
    "matvec": (
        ["!m", "!v", "!v"],
        "!v",
        "%r = linalg.matvec ins(%a, %b : !m, !v) outs(%c : !v) -> !v // HERE",
        [((MATRIX, ROW[:3], [1, 1]), MATRIX @ ROW[:3] + 1)],
        [((MATRIX, ROW, [1, 1]), "differs in size"), ((MATRIX, ROW[:3], [1]), "differs in size")],
    ),
    "convolution": (
        ["!v", "!v", "!v"],
        "!v",
        "%r = linalg.conv_1d ins(%a, %b : !v, !v) outs(%c : !v) -> !v // HERE",
        [((ROW, [1, 2], [0] * 3), np.correlate(ROW, [1, 2])), (([], [1, 2], []), [])],
        [((ROW, [1, 2], [0] * 4), "out of bounds")],
    ),
    "wrapping": (
        ["!v", "!v"],
        "!v",
        """%r = linalg.generic {iterator_types = ["parallel"], // HERE
      indexing_maps = [affine_map<(i) -> (i mod 3)>, #each]} ins(%a : !v) outs(%b : !v) {
  ^bb0(%x: i32, %old: i32):
    linalg.yield %x : i32
  } -> !v""",
        [((ROW[:3], ROW), np.resize(ROW[:3], 4))],
        [((ROW[:2], ROW), "out of bounds")],
    ),
    "cast": (
        ["!v"],
        "tensor<4xi32>",
        "%r = tensor.cast %a : !v to tensor<4xi32> // HERE",
        [((ROW,), ROW)],
        [(([1],), "does not have the size")],
    ),
    "expand": (
        ["!v", "index"],
        "tensor<?x2xi32>",
        """%r = tensor.expand_shape %a [[0, 1]] output_shape [%b, 2] // HERE
      : !v into tensor<?x2xi32>""",
        [((ROW, 2), ROW.reshape(2, 2))],
        [((ROW, 3), "number of elements"), ((ROW, 2 - 2**63), "number of elements")],
    ),
    "reshape": (
        ["!v", "tensor<2xindex>"],
        "!m",
        "%r = tensor.reshape %a(%b) : (!v, tensor<2xindex>) -> !m // HERE",
        [((ROW, [4, 1]), ROW.reshape(4, 1))],
        [((ROW, [4, 2]), "number of elements"), ((ROW, [-2, -2]), "number of elements")],
    ),
    "concat": (
        ["!m", "!m"],
        "!m",
        "%r = tensor.concat dim(0) %a, %b : (!m, !m) -> !m // HERE",
        [((MATRIX, MATRIX[:1]), np.concatenate([MATRIX, MATRIX[:1]]))],
        [((MATRIX, [ROW]), "differ in size in dimension 1")],
    ),
    "pad": (
        ["!v", "index", "i32"],
        "!v",
        """%r = tensor.pad %a low[%b] high[0] { // HERE
  ^bb0(%i: index):
    tensor.yield %c : i32
  } : !v to !v""",
        [((ROW, 1, 0), np.pad(ROW, (1, 0)))],
        [((ROW, -1, 0), "padding is negative")],
    ),
    "divide": (
        ["!v", "!v"],
        "!v",
        "%r = arith.floordivsi %a, %b : !v // HERE",
        [(([-7, LEAST], [2, -1]), [-4, LEAST])],
        [(([1, 1], [1, 0]), "division by zero")],
    ),
    "remainder": (
        ["i32", "i32"],
        "i32",
        "%r = arith.remsi %a, %b : i32 // HERE",
        [((7, 4), 3), ((LEAST, -1), 0)],
        [((7, 0), "division by zero")],
    ),
    "affine": (
        ["index", "index"],
        "index",
        "%r = affine.apply affine_map<(i)[n] -> (i floordiv n)>(%a)[%b] // HERE",
        [((7, 2), 3)],
        [((7, 0), "division by zero")],
    ),
    "named": (
        ["!v", "!v"],
        "!v",
        "%r = linalg.div ins(%a, %b : !v, !v) outs(%a : !v) -> !v // HERE",
        [((ROW, ROW - 3), ROW // (ROW - 3))],
        [((ROW, ROW - 5), "division by zero")],
    ),
    "ceiling": (
        ["index", "index"],
        "index",
        "%r = index.ceildivs %a, %b // HERE",
        [((-(2**63), 2), -(2**62))],
        [((1, 0), "division by zero")],
    ),
    "no trips": (
        ["!v", "index", "index"],
        "i32",
        """%none = arith.constant 0 : index
  %one = arith.constant 1 : index
  %zero = arith.constant 0 : i32
  %r = scf.for %i = %none to %c step %one iter_args(%last = %zero) -> i32 {
    %at = arith.remui %b, %c : index
    %x = tensor.extract %a[%at] : !v // HERE
    scf.yield %x : i32
  }""",
        [((ROW, 5, 0), 0), ((ROW, 5, 3), ROW[2])],
        [((ROW, 5, 6), "out of bounds")],
    ),
    "range": (
        ["tensor<4xi32>", "i8"],
        "i32",
        """%most = arith.constant -64 : i8
  %part = arith.constant 64 : i8
  %low = arith.minsi %b, %most : i8
  %few = arith.ceildivsi %low, %part : i8
  %at = arith.index_cast %few : i8 to index
  %r = tensor.extract %a[%at] : tensor<4xi32> // HERE""",
        [],
        [((ROW, -128), "out of bounds")],
    ),
    "reflect": (
        ["!v", "index"],
        "!v",
        """%r = tensor.pad %a low[%b] high[0] {
  ^bb0(%i: index):
    %at = arith.subi %b, %i : index
    %x = tensor.extract %a[%at] : !v // HERE
    tensor.yield %x : i32
  } : !v to !v""",
        [((ROW, 2), np.pad(ROW, (2, 0), "reflect"))],
        [((ROW, 4), "out of bounds")],
    ),
    "unranked": (
        ["!v", "tensor<?xindex>"],
        "!m",
        """%any = tensor.cast %a : !v to tensor<*xi32>
  %new = tensor.reshape %any(%b) : (tensor<*xi32>, tensor<?xindex>) -> tensor<*xi32> // HERE
  %r = tensor.cast %new : tensor<*xi32> to !m""",
        [((ROW, [2, 2]), ROW.reshape(2, 2))],
        [((ROW, [2, 3]), "number of elements")],
    ),
    "known": (
        ["tensor<4xi32>", "i1"],
        "!v",
        """%any = tensor.cast %a : tensor<4xi32> to !v
  %r = scf.if %b -> !v {
    %five = tensor.cast %any : !v to tensor<5xi32> // HERE
    %twice = arith.addi %five, %five : tensor<5xi32>
    %back = tensor.cast %twice : tensor<5xi32> to !v
    scf.yield %back : !v
  } else {
    scf.yield %any : !v
  }""",
        [((ROW, 0), ROW)],
        [((ROW, 1), "does not have the size")],
    ),
    "splat": (
        ["!v", "i32"],
        "!v",
        """%first = arith.constant 0 : index
  %size = tensor.dim %a, %first : !v
  %all = tensor.splat %b[%size] : !v
  %r = arith.divui %a, %all : !v // HERE""",
        [((ROW, 2), ROW // 2), (([], 0), [])],
        [((ROW, 0), "division by zero")],
    ),
}

folder, *options = sys.argv[1:]
Path(folder).mkdir(exist_ok=True)
for name, (types, result, body, right, wrong) in CASES.items():
    arguments = ", ".join(f"%{letter}: {each}" for letter, each in zip("abcd", types, strict=False))
    head = f"func.func @main({arguments}) -> {result}"
    text = f"{PRELUDE}{head} {{\n  {body}\n  return %r : {result}\n}}"
    line = text[: text.index("// HERE")].count("\n") + 1
    program = Path(folder, f"{name}.mlir")
    program.write_text(text)
    for inputs, expected in right + wrong:
        flags = [f"--input={np.asarray(value).tolist()}" for value in inputs]
        command = ["ballast-run", program, "--json", *flags, *options]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if isinstance(expected, str):
            assert done.returncode == 1, (name, inputs, done)
            assert expected in done.stderr and f"{name}.mlir:{line}:" in done.stderr, (inputs, done)
        else:
            assert done.returncode == 0, (name, inputs, done)
            assert json.loads(done.stdout)["results"] == [np.asarray(expected).tolist()], done
