//===- CheckpointModule.h - What ballast._checkpoint defines ----*- C++ -*-===//
//
// Each function adds a class to the module; _checkpoint.pyi lists its methods.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_LIB_BINDINGS_CHECKPOINT_CHECKPOINTMODULE_H
#define BALLAST_LIB_BINDINGS_CHECKPOINT_CHECKPOINTMODULE_H

#include "Bindings/Store/StoreModule.h"
#include "Checkpoint/Ranks/RankGroup.h"

namespace ballast::python {

/// Ranks whose messages a Python function carries.
struct Ranks {
  /// The result points to this object, and is used without the GIL.
  RankGroup group();

  int32_t rank, count;
  /// Takes the sends and the receives, as lists of a peer and a `memoryview`.
  nanobind::callable exchange;
};

void defineRanks(nanobind::module_ &module);
void defineValue(nanobind::module_ &module);

} // namespace ballast::python

#endif // BALLAST_LIB_BINDINGS_CHECKPOINT_CHECKPOINTMODULE_H
