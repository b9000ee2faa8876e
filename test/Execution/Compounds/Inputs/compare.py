"""Computes with, updates and restores the weights of compounds.pt, and compares with PyTorch.

Usage: compare.py PATTERN [OPTIONS OF ballast-run], for the weights whose names match.
"""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np


def tensor(shape, element="f32"):
    return f"tensor<{'x'.join(map(str, shape))}x{element}>"


def multiply(result, weight, weight_type, shape):
    """Contracts the last dimension with 1, 2, 3 and so on."""
    dims = [f"d{n}" for n in range(len(shape))]
    uses = (dims, dims[-1:], dims[:-1])
    maps = ", ".join(f"affine_map<({', '.join(dims)}) -> ({', '.join(u)})>" for u in uses)
    return f"""
      {result} = linalg.contract indexing_maps = [{maps}]
          ins({weight}, %x : {weight_type}, {tensor(shape[-1:])})
          outs(%zeros : {tensor(shape[:-1])}) -> {tensor(shape[:-1])}"""


def use_sparse(name, own, shape):
    dims = ", ".join(f"d{n}" for n in range(len(shape)))
    return f"""
      {multiply("%r0", "%w", own, shape)}
      %doubled = linalg.generic {{indexing_maps = [affine_map<({dims}) -> ({dims})>],
          iterator_types = {json.dumps(["parallel"] * len(shape))}}} outs(%w : {own}) {{
      ^bb0(%old: f32):
        %two = arith.constant 2.0 : f32
        %new = arith.mulf %old, %two : f32
        linalg.yield %new : f32
      }} -> {own}
      ballast.inplace %ref = %doubled : {own}
      %w1 = ballast.read %ref : {own}
      %squared = arith.mulf %w1, %w1 : {own}
      ballast.inplace %ref = %squared : {own}
      %w2 = ballast.read %ref : {own}
      %w3 = ballast.peek @{name}_tag, @{name} : {own}
      ballast.restore @{name}_tag
      %w4 = ballast.read %ref : {own}
      %r1 = sparse_tensor.convert %w1 : {own} to {tensor(shape)}
      %r2 = sparse_tensor.convert %w2 : {own} to {tensor(shape)}
      %peeked = sparse_tensor.convert %w3 : {own} to {tensor(shape)}
      %again = sparse_tensor.convert %peeked : {tensor(shape)} to {own}
      %r3 = sparse_tensor.convert %again : {own} to {tensor(shape)}
      {multiply("%r4", "%w4", own, shape)}"""


def use_quantized(name, own, shape):
    dense = tensor(shape)
    return f"""
      %dense = quant.dcast %w : {own} to {dense}
      {multiply("%r0", "%dense", dense, shape)}
      %source = ballast.get @ties : !ballast.ref<4x6xf32>
      %ties = ballast.read %source : {dense}
      %new = quant.qcast %ties : {dense} to {own}
      ballast.inplace %ref = %new : {own}
      %w1 = ballast.read %ref : {own}
      %w2 = ballast.peek @{name}_tag, @{name} : {own}
      ballast.restore @{name}_tag
      %w3 = ballast.read %ref : {own}
      %r1 = quant.dcast %w1 : {own} to {dense}
      %r2 = quant.dcast %w2 : {own} to {dense}
      %r3 = quant.dcast %w3 : {own} to {dense}"""


inputs = Path(__file__).parent
expected = json.loads((inputs / "expected.json").read_text())
expected = {name: values for name, values in expected.items() if re.search(sys.argv[1], name)}
weights = inputs / "compounds.pt"
declarations = subprocess.check_output(["ballast-checkpoint", "declare", weights], text=True)
declared = dict(re.findall(r"@(\w+) : (tensor<.*>)", declarations))
program, calls, results, types = ["ballast.parameter @ties : tensor<4x6xf32>"], [], [], []
for name, values in expected.items():
    shape = np.shape(values[1])
    own = declared[name]
    ref = own.replace("tensor<", "!ballast.ref<", 1)
    returned = ", ".join(tensor(np.shape(value)) for value in values)
    x = [float(n + 1) for n in range(shape[-1])]
    program.append(f"""
    ballast.parameter @{name} : {own}
    ballast.tag @{name}_tag covers [@{name}]
    func.func private @use_{name}(%ref: {ref}) -> ({returned}) {{
      %x = arith.constant dense<{x}> : {tensor(shape[-1:])}
      %zeros = arith.constant dense<0.0> : {tensor(shape[:-1])}
      ballast.backup @{name}_tag
      %w = ballast.read %ref : {own}
      {(use_sparse if "sparse" in own else use_quantized)(name, own, shape)}
      return {", ".join(f"%r{n}" for n in range(len(values)))} : {returned}
    }}""")
    calls.append(f"%{name}_ref = ballast.get @{name} : {ref}")
    calls.append(f"%{name}:{len(values)} = call @use_{name}(%{name}_ref) : ({ref}) -> ({returned})")
    results += [f"%{name}#{n}" for n in range(len(values))]
    types.append(returned)
program += [f"func.func @main() -> ({', '.join(types)}) {{", *calls]
program.append(f"return {', '.join(results)} : {', '.join(types)}\n}}")

command = ["ballast-run", "-", "--json", "--repeat=2", f"--params={weights}"]
output = subprocess.check_output([*command, *sys.argv[2:]], input="\n".join(program), text=True)
got = iter(json.loads(output)["results"])
for name, values in expected.items():
    for number, value in enumerate(values):
        # Only the sums of dequantized weights round, in an order that is not PyTorch's.
        tolerance = 1e-4 if "quant" in declared[name] and number == 0 else 0
        np.testing.assert_allclose(
            np.float32(next(got)), np.float32(value), 0, tolerance, err_msg=f"{name} {number}"
        )
print(f"{len(expected)} weights agree")
