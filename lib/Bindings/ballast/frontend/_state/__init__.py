"""The Python state that a call depends on and changes, and the store that holds its tensors.

`holders` reads and writes one object, and a `snapshot` all that can be reached from some roots.
`parameters` turns a snapshot's tensors into Ballast's parameters, and a `scope` puts the two
together. A call has three scopes, which `state` keeps up to date: what the compiled function holds,
including its `variables`; the objects among its `arguments`; and the other arguments.

`outside` watches the rest of what the code reads, and `varying` says which numbers are symbolic.
`store` is the `ballast.Store` over all this. Its tags keep an `outline` of the Python state.
"""
