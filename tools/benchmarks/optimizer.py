"""One step of AdamW with a clip by the gradients' global norm, as IR and in NumPy.

Tensor `i` has four `f32` parameters: the weight `w{i}`, its gradient `g{i}` and the moments `m{i}`
and `v{i}`. The scalar `step` counts the calls. The gradients are only read.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Shape = tuple[int, ...]
State = dict[str, NDArray[np.float32]]

RATE = 1e-3
BETAS = (0.9, 0.999)
EPSILON = 1e-8
WEIGHT_DECAY = 0.01
MAX_NORM = 1.0

CONSTANTS = {
    "zero": 0.0,
    "one": 1.0,
    "rate": RATE,
    "b1": BETAS[0],
    "c1": 1 - BETAS[0],
    "b2": BETAS[1],
    "c2": 1 - BETAS[1],
    "eps": EPSILON,
    "keep": 1 - RATE * WEIGHT_DECAY,
    "limit": MAX_NORM,
    "tiny": 1e-6,
}
# In these, `a = op b c` computes a value, and `#` stands for the tensor's number.
SCALARS = (
    "count = addf step one; norm = sqrt total; padded = addf norm tiny; "
    "ratio = divf limit padded; clip = minimumf ratio one; "
    "p1 = powf b1 count; bias1 = subf one p1; pace = divf rate bias1; "
    "p2 = powf b2 count; bias2 = subf one p2; scale = sqrt bias2"
)
UPDATE = (
    "gc# = mulf g# clip#; ma# = mulf m# b1_#; mb# = mulf gc# c1_#; mn# = addf ma# mb#; "
    "gg# = mulf gc# gc#; va# = mulf v# b2_#; vb# = mulf gg# c2_#; vn# = addf va# vb#; "
    "root# = sqrt vn#; unbiased# = divf root# scale#; below# = addf unbiased# eps_#; "
    "way# = divf mn# below#; by# = mulf way# pace#; kept# = mulf w# keep_#; wn# = subf kept# by#"
)


def spell(shape: Shape) -> str:
    return "".join(f"{size}x" for size in shape) + "f32"


def write_ops(ops: str, shape: Shape) -> list[str]:
    lines = []
    for result, _, op, *operands in (each.split() for each in ops.split(";")):
        dialect = "math" if op in ("sqrt", "powf") else "arith"
        lines.append(f"%{result} = {dialect}.{op} %{', %'.join(operands)} : tensor<{spell(shape)}>")
    return lines


def write_constant(name: str, value: float, shape: Shape) -> str:
    return f"%{name} = arith.constant dense<{value:.9e}> : tensor<{spell(shape)}>"


def write_read(name: str, shape: Shape) -> list[str]:
    return [
        f"%ref_{name} = ballast.get @{name} : !ballast.ref<{spell(shape)}>",
        f"%{name} = ballast.read %ref_{name} : tensor<{spell(shape)}>",
    ]


def write_sum_of_squares(i: int, shape: Shape) -> list[str]:
    return [
        *write_read(f"g{i}", shape),
        *write_ops(f"squares{i} = mulf g{i} g{i}", shape),
        f"%sum{i} = linalg.reduce {{ arith.addf }} ins(%squares{i} : tensor<{spell(shape)}>) "
        f"outs(%zero : tensor<f32>) dimensions = {list(range(len(shape)))}",
    ]


def write_update(i: int, shape: Shape) -> list[str]:
    tensor = f"tensor<{spell(shape)}>"
    lines = [line for name in "wmv" for line in write_read(f"{name}{i}", shape)]
    for name in ("b1", "c1", "b2", "c2", "eps", "keep"):
        lines.append(write_constant(f"{name}_{i}", CONSTANTS[name], shape))
    lines.append(f"%empty{i} = tensor.empty() : {tensor}")
    lines += [
        f"%{name}{i} = linalg.broadcast ins(%{name} : tensor<f32>) outs(%empty{i} : {tensor}) "
        f"dimensions = {list(range(len(shape)))}"
        for name in ("clip", "scale", "pace")
    ]
    lines += write_ops(UPDATE.replace("#", str(i)), shape)
    return lines + [f"ballast.inplace %ref_{name}{i} = %{name}n{i} : {tensor}" for name in "mvw"]


def write_adamw(shapes: Sequence[Shape], *, initialized: bool = True) -> str:
    """Returns a module whose `@main` takes one step, and returns the norm before the clip.

    If `initialized`, each parameter has a default value, so the module runs with no checkpoint.
    """
    defaults = {"w": 1.0, "g": 0.5, "m": 0.0, "v": 0.0}
    parameters: list[tuple[str, Shape, float]] = [("step", (), 0.0)]
    parameters += [(f"{n}{i}", s, x) for i, s in enumerate(shapes) for n, x in defaults.items()]
    lines = [
        f"ballast.parameter @{name} : tensor<{spell(shape)}>" + f" = dense<{value}>" * initialized
        for name, shape, value in parameters
    ]
    lines.append("func.func @main() -> tensor<f32> {")
    lines += [write_constant(name, value, ()) for name, value in CONSTANTS.items()]
    total = "zero"
    for i, shape in enumerate(shapes):
        lines += write_sum_of_squares(i, shape)
        lines += write_ops(f"total{i} = addf {total} sum{i}", ())
        total = f"total{i}"
    lines += write_read("step", ())
    lines += write_ops(SCALARS.replace("total", total), ())
    lines.append("ballast.inplace %ref_step = %count : tensor<f32>")
    for i, shape in enumerate(shapes):
        lines += write_update(i, shape)
    return "\n".join([*lines, "return %norm : tensor<f32>", "}", ""])


def make_state(shapes: Sequence[Shape], seed: int = 0) -> State:
    """Returns random values for all the parameters of `write_adamw(shapes)`."""
    random = np.random.default_rng(seed)
    state: State = {"step": np.zeros((), np.float32)}
    for i, shape in enumerate(shapes):
        for name, low in (("w", -0.5), ("g", -0.5), ("m", -0.5), ("v", 0.01)):
            state[f"{name}{i}"] = np.asarray(random.random(shape, np.float32) + np.float32(low))
    return state


def run_adamw(state: State) -> float:
    """Takes the step on `state` in place, and returns the norm before the clip.

    The norm is summed in `f64`. All else rounds as the IR does, so results differ from a compiled
    step's only by the order of that sum and by the last bit of a power.
    """
    k = {name: np.float32(value) for name, value in CONSTANTS.items()}
    numbers = range(len(state) // 4)
    norm = np.sqrt(np.float32(sum(np.square(state[f"g{i}"]).sum(dtype="f8") for i in numbers)))
    clip = np.minimum(k["limit"] / (norm + k["tiny"]), k["one"])
    state["step"] += k["one"]
    pace = k["rate"] / (k["one"] - k["b1"] ** state["step"])
    scale = np.sqrt(k["one"] - k["b2"] ** state["step"])
    for i in numbers:
        w, g, m, v = (state[f"{name}{i}"] for name in "wgmv")
        clipped = g * clip
        m[...] = m * k["b1"] + clipped * k["c1"]
        v[...] = v * k["b2"] + clipped * clipped * k["c2"]
        w[...] = w * k["keep"] - m / (np.sqrt(v) / scale + k["eps"]) * pace
    return float(norm)
