"""Runs `forward` on fake tensors, and intercepts what it does.

`tracer` drives one trace. It starts from the `inputs`, which are stand-ins for the call's tensors
and numbers. It ends with the `prelude`, which tells whether the trace holds for another call, and
with `templates` for the output and for the `changes` to Python objects; their tensors are
`results`. An export cannot repeat changes, but for the `assignments` of tensors.

The two modes intercept PyTorch, `autograd` a backward pass, and `watch` the Python code between
them. `python_numbers`, `shadows` and `without_values` keep ordinary code working on numbers and
tensors that have no value yet. `generators`, `fused`, `scans` and `logs` each replace something
that would tie a trace to one call. `attempts` starts a trace again if it began with a wrong guess.
"""
