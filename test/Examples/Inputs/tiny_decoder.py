"""Writes a tiny decoder and its weights, and prints CHECK lines for its tokens.

Its attention has no softmax, and its numbers are integers that are kept small by a
remainder, so the order of summation changes nothing.
"""

import json
import sys
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from decode_program import Decoder, Layer, Weight, write_program

COMPUTE = """
!hidden = tensor<1x8xf32>
!table = tensor<16x8xf32>
!new = tensor<2x1x4xf32>
!filled = tensor<2x?x4xf32>

func.func private @embed(%token: tensor<1xi64>, %position: tensor<1xi64>, %wte: !table) -> !hidden {
  %c0 = arith.constant 0 : index
  %c16 = arith.constant 16 : index
  %sums = arith.addi %token, %position : tensor<1xi64>
  %sum = tensor.extract %sums[%c0] : tensor<1xi64>
  %index = arith.index_cast %sum : i64 to index
  %row = arith.remui %index, %c16 : index
  %hidden = tensor.extract_slice %wte[%row, 0] [1, 8] [1, 1] : !table to !hidden
  return %hidden : !hidden
}

func.func private @project(%hidden: !hidden, %weight: tensor<8x24xf32>) -> (!new, !new, !new) {
  %zeros = arith.constant dense<0.0> : tensor<1x24xf32>
  %flat = linalg.matmul ins(%hidden, %weight : !hidden, tensor<8x24xf32>)
      outs(%zeros : tensor<1x24xf32>) -> tensor<1x24xf32>
  %row = tensor.collapse_shape %flat [[0, 1]] : tensor<1x24xf32> into tensor<24xf32>
  %all = tensor.expand_shape %row [[0, 1, 2]] output_shape [6, 1, 4]
      : tensor<24xf32> into tensor<6x1x4xf32>
  %query = tensor.extract_slice %all[0, 0, 0] [2, 1, 4] [1, 1, 1] : tensor<6x1x4xf32> to !new
  %key = tensor.extract_slice %all[2, 0, 0] [2, 1, 4] [1, 1, 1] : tensor<6x1x4xf32> to !new
  %value = tensor.extract_slice %all[4, 0, 0] [2, 1, 4] [1, 1, 1] : tensor<6x1x4xf32> to !new
  return %query, %key, %value : !new, !new, !new
}

func.func private @attend(%hidden: !hidden, %query: !new, %keys: !filled, %values: !filled)
    -> !hidden {
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %zeros = arith.constant dense<0.0> : !new
  %fives = arith.constant dense<5.0> : !hidden
  %length = tensor.dim %keys, %c1 : !filled
  %room = tensor.empty(%length) : tensor<2x4x?xf32>
  %turned = linalg.transpose ins(%keys : !filled) outs(%room : tensor<2x4x?xf32>)
      permutation = [0, 2, 1]
  %start = tensor.splat %zero[%length] : tensor<2x1x?xf32>
  %scores = linalg.batch_matmul ins(%query, %turned : !new, tensor<2x4x?xf32>)
      outs(%start : tensor<2x1x?xf32>) -> tensor<2x1x?xf32>
  %mixed = linalg.batch_matmul ins(%scores, %values : tensor<2x1x?xf32>, !filled)
      outs(%zeros : !new) -> !new
  %row = tensor.collapse_shape %mixed [[0, 1, 2]] : !new into tensor<8xf32>
  %flat = tensor.expand_shape %row [[0, 1]] output_shape [1, 8] : tensor<8xf32> into !hidden
  %sum = arith.addf %flat, %hidden : !hidden
  %small = arith.remf %sum, %fives : !hidden
  return %small : !hidden
}

func.func private @choose(%hidden: !hidden, %head: !table) -> tensor<1xi64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c16 = arith.constant 16 : index
  %zeros = arith.constant dense<0.0> : tensor<1x16xf32>
  %room = tensor.empty() : tensor<8x16xf32>
  %turned = linalg.transpose ins(%head : !table) outs(%room : tensor<8x16xf32>) permutation = [1, 0]
  %logits = linalg.matmul ins(%hidden, %turned : !hidden, tensor<8x16xf32>)
      outs(%zeros : tensor<1x16xf32>) -> tensor<1x16xf32>
  %best = scf.for %next = %c1 to %c16 step %c1 iter_args(%leader = %c0) -> index {
    %old = tensor.extract %logits[%c0, %leader] : tensor<1x16xf32>
    %new = tensor.extract %logits[%c0, %next] : tensor<1x16xf32>
    %wins = arith.cmpf ogt, %new, %old : f32
    %winner = arith.select %wins, %next, %leader : index
    scf.yield %winner : index
  }
  %number = arith.index_cast %best : index to i64
  %token = tensor.from_elements %number : tensor<1xi64>
  return %token : tensor<1xi64>
}
"""

shapes = {"wte": (16, 8), "h.0": (8, 24), "h.1": (8, 24)}
rng = np.random.default_rng(0)
weights = {name: rng.integers(-1, 2, shape).astype(np.float32) for name, shape in shapes.items()}
decoder = Decoder(
    compute=COMPUTE,
    heads=2,
    head_size=4,
    positions=1024,
    embed=[Weight("wte", shapes["wte"], 0)],
    layers=[Layer([Weight(f"h.{number}", (8, 24), 1 + number)], []) for number in range(2)],
    choose=[Weight("head", shapes["wte"], 0)],
)
Path(sys.argv[1]).write_text(write_program(decoder))
save_file(weights, sys.argv[2])


def choose_next(tokens):
    hidden = weights["wte"][(np.array(tokens) + np.arange(len(tokens))) % 16]
    for name in ("h.0", "h.1"):
        query, key, value = (hidden @ weights[name]).reshape(-1, 3, 2, 4).transpose(1, 2, 0, 3)
        mixed = np.tril(query @ key.transpose(0, 2, 1)) @ value
        hidden = np.fmod(hidden + mixed.transpose(1, 0, 2).reshape(-1, 8), 5)
    return int(np.argmax(weights["wte"] @ hidden[-1]))


prompt, new = [3, 1, 4], []
while len(new) < 10:
    new.append(choose_next(prompt + new))
for prefix, tokens in (("ALL", new), ("STOPPED", new[: new.index(0) + 1])):
    print(f'{prefix}{{LITERAL}}: "results":{json.dumps([tokens])}')
