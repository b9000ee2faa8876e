"""The IR that a trace is writing, and how traced tensors and numbers map to its values.

`builder` collects MLIR text, `scalars` emits run-time numbers, and `recorder` maps each fake tensor
to one of the `storages`, and so to a value or a reference. Nothing here knows about particular
PyTorch ops.
"""
