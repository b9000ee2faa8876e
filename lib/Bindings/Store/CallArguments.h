//===- CallArguments.h - The arguments of one call --------------*- C++ -*-===//

#ifndef BALLAST_LIB_BINDINGS_STORE_CALLARGUMENTS_H
#define BALLAST_LIB_BINDINGS_STORE_CALLARGUMENTS_H

#include "Bindings/Interop/Array.h"

#include <nanobind/nanobind.h>

namespace ballast::python {

struct CallArguments {
  /// Views each of `values`. `plainTypes` has PyTorch's classes of tensors and
  /// parameters, or is empty. For a value that is no ordinary tensor of these
  /// on the host, `convert(index)` gives the Array, or raises.
  CallArguments(const nanobind::tuple &values,
                const nanobind::tuple &plainTypes,
                const nanobind::callable &convert);

  std::vector<Array> arrays;

private:
  /// PyTorch's storages, which own the memory of the arrays that have no owner.
  std::vector<nanobind::object> storages;
};

} // namespace ballast::python

#endif // BALLAST_LIB_BINDINGS_STORE_CALLARGUMENTS_H
