"""Exports the pure pieces of transformers' GPT-2 to linalg, through torch-mlir."""

from collections.abc import Callable, Collection
from typing import Any

import torch
from torch_mlir import fx, ir
from torch_mlir.extras.fx_decomp_util import get_decomposition_table
from transformers.models.gpt2.modeling_gpt2 import eager_attention_forward

from decode_program import Decoder, Layer, Weight

Tensor = Any


def expand(tensor: Tensor, shape: list[int], *, implicit: bool = False) -> Tensor:
    """`matmul` expands its inputs to the shapes they have, which torch-mlir lowers to copies."""
    return tensor if list(tensor.shape) == list(shape) else NotImplemented


def addmm(bias: Tensor, lhs: Tensor, rhs: Tensor, *, beta: int = 1, alpha: int = 1) -> Tensor:
    """torch-mlir's own lowering first copies the bias into the result's shape."""
    return torch.mm(lhs, rhs) + bias if beta == alpha == 1 else NotImplemented


def export(
    function: Callable[..., Any], modules: list[Any], inputs: list[Tensor], shapes: list[Any]
) -> str:
    """A private function of `inputs`, and then of the weights of each of `modules`."""

    def forward(*arguments: Tensor) -> Any:
        rest = iter(arguments[len(inputs) :])

        def bind(module: Any) -> Callable[[Tensor], Tensor]:
            weights = {name: next(rest) for name, _ in module.named_parameters()}
            return lambda value: torch.func.functional_call(module, weights, (value,))

        return function(*arguments[: len(inputs)], *map(bind, modules))

    piece = torch.nn.Module()
    piece.forward = forward
    weights = [weight.detach() for module in modules for weight in module.parameters()]
    aten = torch.ops.aten
    exported = fx.export_and_import(
        piece,
        *inputs,
        *weights,
        func_name=function.__name__,
        output_type="linalg-on-tensors",
        dynamic_shapes=((*shapes, *[None] * len(weights)),),
        decomposition_table={
            **get_decomposition_table(),
            aten.expand.default: expand,
            aten.addmm.default: addmm,
        },
    )
    (definition,) = exported.body.operations
    definition.attributes["sym_visibility"] = ir.StringAttr.get("private", exported.context)
    # A local scope has no aliases, whose names would clash between the pieces.
    return str(definition.operation.get_asm(use_local_scope=True))


def list_project_modules(block: Any) -> list[Any]:
    return [block.ln_1, block.attn.c_attn]


def list_attend_modules(block: Any) -> list[Any]:
    return [block.attn.c_proj, block.ln_2, block.mlp]


def export_decoder(model: Any, stored: Collection[str]) -> Decoder:
    """`stored` holds the names of the tensors in the model's file."""
    body, config = model.transformer, model.config
    # The layers differ only in their weights, so the first stands for all.
    block = body.h[0]
    heads, head_size = config.n_head, config.n_embd // config.n_head

    def embed(token: Tensor, position: Tensor, wte: Any, wpe: Any) -> Tensor:
        return wte(token) + wpe(position)

    def project(hidden: Tensor, norm: Any, c_attn: Any) -> Tensor:
        return c_attn(norm(hidden)).view(3 * heads, 1, head_size).split(heads)

    def attend(hidden: Tensor, query: Tensor, keys: Tensor, values: Tensor, *rest: Any) -> Tensor:
        c_proj, norm, mlp = rest
        # One new token may see all before it, so there is no mask.
        context, _ = eager_attention_forward(
            block.attn, query, keys, values, None, scaling=block.attn.scaling
        )
        hidden = hidden + c_proj(context.transpose(1, 2).reshape(1, -1))
        return hidden + mlp(norm(hidden))

    def choose(hidden: Tensor, norm: Any, head: Any) -> Tensor:
        return head(norm(hidden)).argmax(-1)

    prefixes = {module: name for name, module in model.named_modules()}
    identities: dict[int, int] = {}

    def list_weights(modules: list[Any]) -> list[Weight]:
        return [
            Weight(
                # Some files hold the body alone, without its prefix.
                name if name in stored else name.removeprefix("transformer."),
                tuple(weight.shape),
                identities.setdefault(id(weight), len(identities)),
            )
            for module in modules
            for name, weight in module.named_parameters(prefixes[module])
        ]

    ends = [body.wte, body.wpe], [body.ln_f, model.lm_head]
    hidden = torch.zeros(1, config.n_embd)
    numbers = [torch.zeros(1, dtype=torch.int64) for _ in range(2)]
    # A size of 1 in an example would be taken for a constant.
    context = [torch.zeros(heads, length, head_size) for length in (1, 2, 2)]
    filled = {1: torch.export.Dim("length", min=1, max=config.n_positions)}
    pieces = [
        export(embed, ends[0], numbers, [None, None]),
        export(project, list_project_modules(block), [hidden], [None]),
        export(
            attend, list_attend_modules(block), [hidden, *context], [None, None, filled, filled]
        ),
        export(choose, ends[1], [hidden], [None]),
    ]
    return Decoder(
        compute="\n\n".join(pieces),
        heads=heads,
        head_size=head_size,
        positions=config.n_positions,
        embed=list_weights(ends[0]),
        layers=[
            Layer(list_weights(list_project_modules(each)), list_weights(list_attend_modules(each)))
            for each in body.h
        ],
        choose=list_weights(ends[1]),
    )
