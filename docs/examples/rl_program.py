"""Writes an RL trainer's step, for any set of tensors, as Ballast IR.

A trainer keeps three sets of weights and room to run one: the frozen reference
policy, the policy before the last update, and the actor being trained. Here a
forward pass is stood in for by each tensor's peak, its largest finite magnitude,
and the optimizer by

    w = (w - w * DECAY) + (peak under ref * REF_GAIN - peak under old * OLD_GAIN)

A wrong restore therefore changes the result. A peak does not depend on the order
of its reduction, so the result can be reproduced bit for bit. Infinities and NaNs,
as in attention masks, are left as they are.
"""

from collections.abc import Iterator
from dataclasses import dataclass

# Powers of two, so that fusing a multiply with an add does not change a result.
DECAY = 1 / 8
REF_GAIN = 1 / 16
OLD_GAIN = 1 / 32

ELEMENT_TYPES = {
    "BOOL": "i1",
    **{f"I{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"ui{bits}" for bits in (8, 16, 32, 64)},
    "F4": "f4E2M1FN",
    "F6_E2M3": "f6E2M3FN",
    "F6_E3M2": "f6E3M2FN",
    "F8_E4M3": "f8E4M3FN",
    "F8_E4M3FNUZ": "f8E4M3FNUZ",
    "F8_E5M2": "f8E5M2",
    "F8_E5M2FNUZ": "f8E5M2FNUZ",
    "F8_E8M0": "f8E8M0FNU",
    "F16": "f16",
    "BF16": "bf16",
    "F32": "f32",
    "F64": "f64",
    "C32": "complex<f16>",
    "C64": "complex<f32>",
    "C128": "complex<f64>",
}
# The types that are trained, and what each is computed in.
COMPUTE_TYPES = {"F16": "f32", "BF16": "f32", "F32": "f32", "F64": "f64"}
INFINITY = {"f32": "0x7F800000", "f64": "0x7FF0000000000000"}


@dataclass(frozen=True)
class Tensor:
    name: str
    dtype: str
    shape: list[int]

    @property
    def trained(self) -> bool:
        return self.dtype in COMPUTE_TYPES

    @property
    def type(self) -> str:
        """What goes between the brackets of a tensor or reference type."""
        return "x".join([*map(str, self.shape), ELEMENT_TYPES[self.dtype]])


@dataclass(frozen=True)
class Program:
    entry: str
    text: str


def symbol(name: str) -> str:
    escaped = "".join(
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:02X}"
        for byte in name.encode()
    )
    return f'@"{escaped}"'


def loop_attributes(tensor: Tensor, *, reduce: bool) -> str:
    dimensions = ", ".join(f"d{axis}" for axis in range(len(tensor.shape)))
    maps = f"affine_map<({dimensions}) -> ({dimensions})>"
    if reduce:
        maps += f", affine_map<({dimensions}) -> ()>"
    iterators = ", ".join(['"reduction"' if reduce else '"parallel"'] * len(tensor.shape))
    return f"{{indexing_maps = [{maps}], iterator_types = [{iterators}]}}"


def classify_element(tensor: Tensor) -> Iterator[str]:
    """From %element, defines it in the compute type, its %size, and whether it is %finite."""
    stored, compute = ELEMENT_TYPES[tensor.dtype], COMPUTE_TYPES[tensor.dtype]
    if stored != compute:
        yield f"    %wide = arith.extf %element : {stored} to {compute}"
    yield f"    %size = math.absf {wide_name(tensor)} : {compute}"
    yield f"    %finite = arith.cmpf olt, %size, %infinity_{compute} : {compute}"


def wide_name(tensor: Tensor) -> str:
    return "%element" if ELEMENT_TYPES[tensor.dtype] == COMPUTE_TYPES[tensor.dtype] else "%wide"


def measure_peak(tensor: Tensor, number: int, policy: str) -> Iterator[str]:
    """Defines %{policy}_peak{number}."""
    stored, compute = ELEMENT_TYPES[tensor.dtype], COMPUTE_TYPES[tensor.dtype]
    value, boxed = f"%{policy}{number}", f"%{policy}_boxed{number}"
    yield f"  {value} = ballast.read %w{number} : tensor<{tensor.type}>"
    yield f"  {boxed} = linalg.generic {loop_attributes(tensor, reduce=True)}"
    yield f"      ins({value} : tensor<{tensor.type}>) outs(%zero_{compute} : tensor<{compute}>) {{"
    yield f"  ^bb0(%element: {stored}, %peak: {compute}):"
    yield from classify_element(tensor)
    yield f"    %larger = arith.cmpf ogt, %size, %peak : {compute}"
    yield "    %replaces = arith.andi %finite, %larger : i1"
    yield f"    %next = arith.select %replaces, %size, %peak : {compute}"
    yield f"    linalg.yield %next : {compute}"
    yield f"  }} -> tensor<{compute}>"
    yield f"  %{policy}_peak{number} = tensor.extract {boxed}[] : tensor<{compute}>"


def update(tensor: Tensor, number: int) -> Iterator[str]:
    stored, compute = ELEMENT_TYPES[tensor.dtype], COMPUTE_TYPES[tensor.dtype]
    wide, n = wide_name(tensor), number
    yield f"  %pull{n} = arith.mulf %ref_peak{n}, %ref_gain_{compute} : {compute}"
    yield f"  %push{n} = arith.mulf %old_peak{n}, %old_gain_{compute} : {compute}"
    yield f"  %shift{n} = arith.subf %pull{n}, %push{n} : {compute}"
    yield f"  %actor{n} = ballast.read %w{n} : tensor<{tensor.type}>"
    # With the value read as its destination, the update needs no second buffer.
    yield f"  %updated{n} = linalg.generic {loop_attributes(tensor, reduce=False)}"
    yield f"      outs(%actor{n} : tensor<{tensor.type}>) {{"
    yield f"  ^bb0(%element: {stored}):"
    yield from classify_element(tensor)
    yield f"    %lost = arith.mulf {wide}, %decay_{compute} : {compute}"
    yield f"    %decayed = arith.subf {wide}, %lost : {compute}"
    yield f"    %shifted = arith.addf %decayed, %shift{n} : {compute}"
    rounded = "%shifted"
    if stored != compute:
        rounded = "%rounded"
        yield f"    {rounded} = arith.truncf %shifted : {compute} to {stored}"
    yield f"    %next = arith.select %finite, {rounded}, %element : {stored}"
    yield f"    linalg.yield %next : {stored}"
    yield f"  }} -> tensor<{tensor.type}>"
    yield f"  ballast.inplace %w{n} = %updated{n} : tensor<{tensor.type}>"


def constants(compute: str) -> Iterator[str]:
    yield f"  %zero_{compute} = arith.constant dense<0.0> : tensor<{compute}>"
    yield f"  %infinity_{compute} = arith.constant {INFINITY[compute]} : {compute}"
    for name, value in (("decay", DECAY), ("ref_gain", REF_GAIN), ("old_gain", OLD_GAIN)):
        yield f"  %{name}_{compute} = arith.constant {value} : {compute}"


def step_body(trained: list[Tensor], ref: str, old: str, actor: str) -> Iterator[str]:
    for compute in sorted({COMPUTE_TYPES[tensor.dtype] for tensor in trained}):
        yield from constants(compute)
    for number, tensor in enumerate(trained):
        yield f"  %w{number} = ballast.get {symbol(tensor.name)} : !ballast.ref<{tensor.type}>"

    yield "\n  // All three policies start as the checkpoint."
    yield f"  %started = ballast.has_backup @{ref}"
    yield "  scf.if %started {\n  } else {"
    yield from (f"    ballast.backup @{tag}" for tag in (ref, old, actor))
    yield "  }"

    for policy, tag in (("ref", ref), ("old", old)):
        yield f"\n  ballast.restore @{tag}"
        for number, tensor in enumerate(trained):
            yield from measure_peak(tensor, number, policy)

    yield f"\n  ballast.restore @{actor}"
    yield f"  ballast.copy @{actor} to @{old}"
    for number, tensor in enumerate(trained):
        yield from update(tensor, number)
    yield f"  ballast.backup @{actor}"


def write_program(tensors: list[Tensor]) -> Program:
    # Parameters, tags and functions share one namespace, and the file chose first.
    taken = {tensor.name for tensor in tensors}

    def unused(name: str) -> str:
        while name in taken:
            name += "_"
        return name

    entry, ref, old, actor = map(unused, ("main", "ref", "old", "actor"))
    lines = [
        f"ballast.parameter {symbol(tensor.name)} : tensor<{tensor.type}>"
        + ("" if tensor.trained else " attributes {trainable = false}")
        for tensor in tensors
    ]
    lines += [f"ballast.tag @{tag}" for tag in (ref, old, actor)]
    lines.append(f"\nfunc.func @{entry}() {{")
    lines += step_body([tensor for tensor in tensors if tensor.trained], ref, old, actor)
    lines.append("  return\n}\n")
    return Program(entry, "\n".join(lines))
