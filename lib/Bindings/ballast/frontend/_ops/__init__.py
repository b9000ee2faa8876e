"""Turns PyTorch's ops into IR. `_tracing.op_mode` sends each op to one of these modules:

- `views` records view ops.
- `updates` records in-place and `out=` ops, after `overlap` has checked their operands.
- `control` records `torch.cond` and `torch.while_loop`.
- `items` records `item()`.
- `pure` records ops that return new tensors.

`updates` and `pure` hand any op that Ballast does not compute itself to `borrowed`, which calls
PyTorch's kernel, or for an export to `lowering`. `prediction` gives the fake tensors for results.

An op may be recorded by calling simpler PyTorch ops on the fake tensors. Those calls are
intercepted and recorded like the model's own.
"""
