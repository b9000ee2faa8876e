"""The state of a whole run: the *entries* that `TensorBackuper.of` was given.

entries      how an object gives and takes its state, in general and for generators
modules      the same for a module
optimizers   the same for an optimizer, and its parameters' gradients
values       the same for tensors and plain values
mapping      finds the entries in the user's dictionary, and reads them
targets      picks the memory that a restore writes
tags         runs backups and restores
"""
