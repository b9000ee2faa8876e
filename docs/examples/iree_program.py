"""Compiles Ballast's functionalized output with IREE, and carries its state between calls.

Nothing here knows a particular program, or uses Ballast: the labels say all that a driver needs.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import iree.compiler
import iree.runtime
import numpy as np
from iree.compiler import ir
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]

COMPILER_FLAGS = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=generic",
    "--iree-input-demote-f64-to-f32=false",
    # After a check that fails, a write takes a `tensor.empty`, which nothing goes on to use.
    "--iree-global-opt-enable-warn-on-uninitialized-values=false",
]
DTYPES = {
    "i1": "bool",
    "index": "int64",
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
}


@dataclass(frozen=True)
class Port:
    """An argument or a result, and its labels."""

    dtype: str
    # Negative where it is dynamic, and None for a scalar.
    shape: list[int] | None
    name: str | None
    aliases: list[str]
    init: Array | None
    is_tag: bool
    # For a tag's slot, the parameter that it keeps.
    keeps: str | None
    # For the final value of a reference argument, that argument's number.
    argument: int | None


def read_elements(elements: Any, dtype: str) -> Array:
    if elements.is_splat:
        return np.full(elements.type.shape, elements.get_splat_value().value).astype(dtype)
    values = list(elements) if dtype == "bool" else elements
    return np.array(values).astype(dtype).reshape(elements.type.shape)


def read_port(port_type: Any, attributes: Any) -> Port:
    is_tensor = isinstance(port_type, ir.RankedTensorType)
    element = str(port_type.element_type if is_tensor else port_type)
    if element not in DTYPES:
        raise ValueError(f"cannot pass a {port_type}; this driver takes {', '.join(DTYPES)}")
    labels = {each.name: each.attr for each in attributes}
    tag = {each.name: each.attr for each in labels.get("ballast.tag", [])}
    init: Array | None = None
    if "ballast.init" in labels:
        init = read_elements(labels["ballast.init"], DTYPES[element])
    elif "ballast.keys" in labels:
        init = np.zeros([len(labels["ballast.keys"]), *port_type.shape[1:]], DTYPES[element])
        if "ballast.fill" in labels:
            init[...] = read_elements(labels["ballast.fill"], DTYPES[element])
    return Port(
        dtype=DTYPES[element],
        shape=port_type.shape if is_tensor else None,
        name=labels["ballast.name"].value if "ballast.name" in labels else None,
        aliases=[alias.value for alias in labels.get("ballast.aliases", [])],
        init=init,
        is_tag=bool(tag),
        keeps=tag["parameter"].value if "parameter" in tag else None,
        argument=labels["ballast.argument"].value if "ballast.argument" in labels else None,
    )


def is_dynamic(value: Any) -> bool:
    return isinstance(value.type, ir.RankedTensorType) and not value.type.has_static_shape


def is_placeholder(value: Any) -> bool:
    """Whether it is a dynamic `tensor.empty` of constant sizes, or a copy of one."""
    if not is_dynamic(value) or isinstance(value.owner, ir.Block):
        return False
    op = value.owner.operation
    if op.name == "linalg.generic":
        return len(op.operands) == 2 and is_placeholder(op.operands[0])
    return op.name == "tensor.empty" and all(
        not isinstance(size.owner, ir.Block) and size.owner.operation.name == "arith.constant"
        for size in op.operands
    )


def check_branches(module: Any) -> None:
    """Refuses a branch that yields several dynamic tensors, of which some are placeholders.

    IREE packs them into one buffer on the other path, and can then lose their offsets.
    """
    risky = []

    def visit(op: Any) -> Any:
        if (
            op.name == "scf.yield"
            and op.parent.name == "scf.if"
            and sum(map(is_dynamic, op.operands)) > 1
            and any(map(is_placeholder, op.operands))
        ):
            risky.append(op.location)
        return ir.WalkResult.ADVANCE

    module.operation.walk(visit)
    if risky:
        raise ValueError(
            f"IREE can confuse the dynamic tensors that the branch at {risky[0]} yields; "
            "give them static shapes, or write the control flow with `scf` in place of blocks"
        )


def read_signatures(text: str) -> dict[str, tuple[list[Port], list[Port]]]:
    """The arguments and results of each public function."""

    def read_ports(function: Any, types: Sequence[Any], kind: str) -> list[Port]:
        labels = function.attributes[kind] if kind in function.attributes else [[]] * len(types)
        return [read_port(*pair) for pair in zip(types, labels, strict=True)]

    with ir.Context():
        try:
            module = ir.Module.parse(text)
        except ir.MLIRError as error:
            raise ValueError(f"IREE's own version of MLIR refuses the module: {error}") from None
        check_branches(module)
        return {
            op.sym_name.value: (
                read_ports(op, op.type.inputs, "arg_attrs"),
                read_ports(op, op.type.results, "res_attrs"),
            )
            for op in module.body.operations
            if op.operation.name == "func.func" and "sym_visibility" not in op.attributes
        }


def start_state(ports: Mapping[str, Port], given: Mapping[str, ArrayLike]) -> dict[str, Array]:
    state: dict[str, Array] = {}
    # Tags come last, as their slots may need the shapes of parameters.
    for name, port in sorted(ports.items(), key=lambda item: item[1].is_tag):
        known = [each for each in (name, *port.aliases) if each in given and not port.is_tag]
        sizes = port.shape or []
        if known:
            state[name] = np.array(given[known[0]], port.dtype)
        elif port.keeps and min(sizes, default=0) < 0:
            # If no function takes the parameter, none looks at the slot's shape.
            live = state.get(port.keeps)
            shape = [max(size, 0) for size in sizes] if live is None else list(live.shape)
            state[name] = np.zeros(shape, port.dtype)
        elif port.init is not None:
            state[name] = port.init
        else:
            raise ValueError(f"parameter {name!r} has no initial value, and none was given")
    return state


def to_host(value: Any, port: Port) -> Array:
    is_tensor = isinstance(value, iree.runtime.DeviceArray)
    return np.array(value.to_host() if is_tensor else value).astype(port.dtype)


def to_scalar(value: Array) -> int | float:
    """IREE takes no `bool`."""
    return float(value) if value.dtype.kind == "f" else int(value)


class IreeProgram:
    """A compiled module and its state. It takes what it needs of `parameters`, by name or alias."""

    def __init__(self, text: str, parameters: Mapping[str, ArrayLike] | None = None) -> None:
        self._signatures = read_signatures(text)
        self._ports = {
            port.name: port
            for arguments, _ in self._signatures.values()
            for port in arguments
            if port.name
        }
        first = start_state(self._ports, parameters or {})

        config = iree.runtime.Config("local-sync")
        binary = iree.compiler.compile_str(text, extra_args=COMPILER_FLAGS)
        self._module = iree.runtime.load_vm_module(
            iree.runtime.VmModule.copy_buffer(config.vm_instance, binary), config
        )
        # It stays on the device from here on, each name in a buffer of its own.
        self._state = {
            name: iree.runtime.asdevicearray(config.device, value) for name, value in first.items()
        }

    def convert_inputs(self, function: str, values: Sequence[ArrayLike]) -> list[Array]:
        """Arrays of the types that the function's own arguments have."""
        own = [port for port in self._signatures[function][0] if not port.name]
        return [np.array(v).astype(port.dtype) for v, port in zip(values, own, strict=True)]

    def call(self, function: str, inputs: Sequence[Array]) -> list[Array]:
        """Returns the function's own results, and updates the inputs that were references.

        If a check fails, IREE raises an exception. Tags then hold what they held before the call,
        and the parameters that the function may write hold unspecified values.
        """
        arguments, results = self._signatures[function]
        operands = [
            to_scalar(value) if port.shape is None else value
            for value, port in zip(inputs, arguments, strict=False)
        ]
        operands += [self._state[port.name] for port in arguments if port.name]
        returned = self._module[function](*operands)
        if len(results) < 2:
            returned = [returned] * len(results)

        own = []
        for value, port in zip(returned, results, strict=True):
            if port.name:
                self._state[port.name] = value
            elif port.argument is not None:
                inputs[port.argument][...] = to_host(value, port)
            else:
                own.append(to_host(value, port))
        return own

    def parameters(self) -> dict[str, Array]:
        """Copies all state but that of tags to the host."""
        return {
            name: to_host(self._state[name], port)
            for name, port in self._ports.items()
            if not port.is_tag
        }
