//===- Interfaces.h - Ops of other dialects on references -------*- C++ -*-===//
//
// An op with regions needs none of these, only upstream's
// RegionBranchOpInterface.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_IR_INTERFACES_H
#define BALLAST_IR_INTERFACES_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/OpDefinition.h"

#include "ballast/IR/Interfaces.h.inc"

#endif // BALLAST_IR_INTERFACES_H
