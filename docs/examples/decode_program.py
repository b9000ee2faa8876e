"""Writes the Ballast IR that holds a decoder's state, around compute from elsewhere."""

from dataclasses import dataclass

TOKEN = "tensor<1xi64>"
# The token to feed, the new tokens, their number, and whether to go on.
STATE = "i64, tensor<?xi64>, index, i1"


@dataclass(frozen=True)
class Weight:
    name: str
    shape: tuple[int, ...]
    # Tied weights have the same.
    identity: int

    @property
    def type(self) -> str:
        return "x".join([*map(str, self.shape), "f32"])


@dataclass(frozen=True)
class Layer:
    project: list[Weight]
    attend: list[Weight]


@dataclass(frozen=True)
class Decoder:
    """`compute` defines four pure functions, which take their weights last:

        @embed(token, position) -> hidden
        @project(hidden) -> query, key, value
        @attend(hidden, query, keys, values) -> hidden
        @choose(hidden) -> token

    `hidden` is 1 x (heads * head_size). The others are heads x positions x head_size.
    """

    compute: str
    heads: int
    head_size: int
    positions: int
    embed: list[Weight]
    layers: list[Layer]
    choose: list[Weight]

    @property
    def hidden(self) -> str:
        return f"tensor<1x{self.heads * self.head_size}xf32>"

    def cache(self, positions: int | str) -> str:
        return f"{self.heads}x{positions}x{self.head_size}xf32"


def call(results: str, function: str, inputs: dict[str, str], weights: list[Weight]) -> list[str]:
    """Captures each weight where it is used, as a tracer does. `inputs` gives types by name."""
    lines, operands = [], dict(inputs)
    for weight in weights:
        value = f"%{weight.name}"
        operands[value] = f"tensor<{weight.type}>"
        lines += [
            f'{value}.ref = ballast.capture "{weight.name}" {{id = {weight.identity}}}'
            f" : !ballast.ref<{weight.type}>",
            f"{value} = ballast.read {value}.ref : {operands[value]}",
        ]
    return [
        *lines,
        f"{results} = func.call @{function}({', '.join(operands)})"
        f" : ({', '.join(operands.values())})",
    ]


def append(decoder: Decoder, cache: str, new: str) -> list[str]:
    """Writes `new` at %position, and reads the filled part of the cache as %`cache`."""
    whole = f"!ballast.ref<{decoder.cache(decoder.positions)}>"

    def view(start: str, length: str, size: int | str) -> str:
        return (
            f"ballast.slice %{cache}.ref[0, {start}, 0]"
            f" [{decoder.heads}, {length}, {decoder.head_size}] [1, 1, 1]"
            f" : {whole} to !ballast.ref<{decoder.cache(size)}>"
        )

    return [
        f"%{cache}.ref = ballast.get @{cache} : {whole}",
        f"%{cache}.slot = {view('%position', '1', 1)}",
        f"ballast.inplace %{cache}.slot = {new} : tensor<{decoder.cache(1)}>",
        f"%{cache}.filled = {view('0', '%length', '?')}",
        f"%{cache} = ballast.read %{cache}.filled : tensor<{decoder.cache('?')}>",
    ]


def name_caches(number: int) -> tuple[str, str]:
    return f"cache.{number}.keys", f"cache.{number}.values"


def write_layer(decoder: Decoder, number: int) -> list[str]:
    layer, new = decoder.layers[number], f"%new{number}"
    one, filled = f"tensor<{decoder.cache(1)}>", f"tensor<{decoder.cache('?')}>"
    keys, values = name_caches(number)
    hidden = {f"%hidden{number}": decoder.hidden}
    context = {f"{new}#0": one, f"%{keys}": filled, f"%{values}": filled}
    return [
        *call(f"{new}:3", "project", hidden, layer.project),
        f"  -> ({one}, {one}, {one})",
        *append(decoder, keys, f"{new}#1"),
        *append(decoder, values, f"{new}#2"),
        *call(f"%hidden{number + 1}", "attend", hidden | context, layer.attend),
        f"  -> {decoder.hidden}",
    ]


def write_program(decoder: Decoder) -> str:
    """@main(prompt, count, stop) returns the next `count` tokens, or those up to `stop`."""
    numbers = range(len(decoder.layers))
    caches = "\n".join(
        f"ballast.parameter @{cache} : tensor<{decoder.cache(decoder.positions)}> = dense<0.0>"
        " attributes {trainable = false}"
        for number in numbers
        for cache in name_caches(number)
    )
    forward = "\n      ".join(
        [
            *call("%hidden0", "embed", {"%what": TOKEN, "%where": TOKEN}, decoder.embed),
            f"  -> {decoder.hidden}",
            *(line for number in numbers for line in write_layer(decoder, number)),
        ]
    )
    last = {f"%hidden{len(numbers)}": decoder.hidden}
    choose = "\n        ".join([*call("%best", "choose", last, decoder.choose), f"  -> {TOKEN}"])
    return f"""\
{caches}

func.func @main(%prompt: tensor<?xi64>, %count: index, %stop: i64) -> tensor<?xi64> {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %true = arith.constant true
  %given = tensor.dim %prompt, %c0 : tensor<?xi64>
  %has_prompt = arith.cmpi ne, %given, %c0 : index
  cf.assert %has_prompt, "the prompt is empty"
  %first = tensor.extract %prompt[%c0] : tensor<?xi64>
  %room = tensor.empty(%count) : tensor<?xi64>
  %both = arith.addi %given, %count : index
  %steps = arith.subi %both, %c1 : index

  %end:4 = scf.for %position = %c0 to %steps step %c1
      iter_args(%token = %first, %tokens = %room, %made = %c0, %goes_on = %true) -> ({STATE}) {{
    %after:4 = scf.if %goes_on -> ({STATE}) {{
      %length = arith.addi %position, %c1 : index
      %position_i64 = arith.index_cast %position : index to i64
      %what = tensor.from_elements %token : {TOKEN}
      %where = tensor.from_elements %position_i64 : {TOKEN}
      {forward}

      %in_prompt = arith.cmpi ult, %length, %given : index
      %step:4 = scf.if %in_prompt -> ({STATE}) {{
        %next = tensor.extract %prompt[%length] : tensor<?xi64>
        scf.yield %next, %tokens, %made, %true : {STATE}
      }} else {{
        {choose}
        %next = tensor.extract %best[%c0] : {TOKEN}
        %longer = tensor.insert %next into %tokens[%made] : tensor<?xi64>
        %more = arith.addi %made, %c1 : index
        %again = arith.cmpi ne, %next, %stop : i64
        scf.yield %next, %longer, %more, %again : {STATE}
      }}
      scf.yield %step#0, %step#1, %step#2, %step#3 : {STATE}
    }} else {{
      scf.yield %token, %tokens, %made, %goes_on : {STATE}
    }}
    scf.yield %after#0, %after#1, %after#2, %after#3 : {STATE}
  }}
  %result = tensor.extract_slice %end#1[0] [%end#2] [1] : tensor<?xi64> to tensor<?xi64>
  return %result : tensor<?xi64>
}}

{decoder.compute}
"""
