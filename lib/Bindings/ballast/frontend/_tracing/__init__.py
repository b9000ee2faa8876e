"""Runs `forward` on fake tensors, and intercepts what it does.

`tracer` drives one trace, from the `arguments` to the `results`. The two modes intercept PyTorch
and `watch` the Python code between them. `python_numbers` and `without_values` keep ordinary code
working on numbers and tensors that have no value yet.
"""
