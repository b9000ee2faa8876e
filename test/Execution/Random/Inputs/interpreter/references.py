"""References, as tables of addresses."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Reference:
    """`addresses` has a last dimension more than the reference, for the bytes of an element."""

    memory: np.ndarray
    addresses: np.ndarray

    @staticmethod
    def holding(tensor):
        memory = np.frombuffer(tensor.tobytes(), np.uint8).copy()
        return Reference(memory, np.arange(memory.size).reshape(*tensor.shape, tensor.itemsize))

    @property
    def shape(self):
        return self.addresses.shape[:-1]

    @property
    def itemsize(self):
        return self.addresses.shape[-1]

    def view(self, addresses):
        return Reference(self.memory, addresses)

    def read(self):
        return self.memory[self.addresses.ravel()].view(f"<u{self.itemsize}").reshape(self.shape)

    def write(self, tensor):
        if tensor.shape != self.shape:
            raise ValueError(f"cannot write {tensor.shape} to {self.shape}")
        # In row-major order, so that the last write to an address wins.
        for address, byte in zip(self.addresses.flat, tensor.tobytes(), strict=True):
            self.memory[address] = byte
