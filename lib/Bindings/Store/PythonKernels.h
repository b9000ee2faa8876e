//===- PythonKernels.h - Python's callables as kernels ----------*- C++ -*-===//

#ifndef BALLAST_LIB_BINDINGS_STORE_PYTHONKERNELS_H
#define BALLAST_LIB_BINDINGS_STORE_PYTHONKERNELS_H

#include "ballast/Runtime/Kernels.h"

#include <nanobind/nanobind.h>

#include <vector>

namespace ballast::python {

/// Supplies all kernels of one program. It holds no Python object between
/// calls, so the garbage collector sees every reference to a callable.
class PythonKernels {
public:
  /// What one call lends to the kernels.
  struct Loan {
    /// A tuple with a callable for each of the program's names, in their order.
    nanobind::handle callables;
    /// A list, to which the exception of a kernel is appended.
    nanobind::handle raised;
  };

  explicit PythonKernels(BallastProgram *program);
  PythonKernels(const PythonKernels &) = delete;
  PythonKernels &operator=(const PythonKernels &) = delete;

  size_t count() const { return slots.size(); }

  /// Set it for the duration of a call, under the store's lock.
  Loan loan;

private:
  /// The context of one kernel.
  struct Slot {
    PythonKernels *kernels;
    size_t index;
  };

  static BallastStatus *run(void *slot, const BallastOperand *operands,
                            int32_t count, BallastInvocation *invocation);

  std::vector<Slot> slots;
};

} // namespace ballast::python

#endif // BALLAST_LIB_BINDINGS_STORE_PYTHONKERNELS_H
