"""Takes the FX graphs that `torch.compile` and `torch.export` make.

A graph is traced like any other function, by running its nodes on fake tensors:

- `backend` is what `torch.compile` calls. It gives a graph that needs gradients to `gradients`,
  which makes a forward and a backward graph of it. `calls` runs each graph.
- `exported` turns an `ExportedProgram` into a module, for `compile` and `export`.
- `interpreter` runs each node as if from the user's line. `higher_order` has those with subgraphs.
- `in_place` gives a functional graph its in-place updates back.
"""
