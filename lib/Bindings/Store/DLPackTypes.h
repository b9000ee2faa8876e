//===- DLPackTypes.h - Element types in DLPack's terms ----------*- C++ -*-===//

#ifndef BALLAST_LIB_BINDINGS_STORE_DLPACKTYPES_H
#define BALLAST_LIB_BINDINGS_STORE_DLPACKTYPES_H

#include "ballast/Runtime/Tensor.h"

#include <nanobind/ndarray.h>

namespace ballast::python {

/// Each of these throws if the other side has no such type.
nanobind::dlpack::dtype toDLPack(BallastElement element);
BallastElement fromDLPack(nanobind::dlpack::dtype type);

} // namespace ballast::python

#endif // BALLAST_LIB_BINDINGS_STORE_DLPACKTYPES_H
