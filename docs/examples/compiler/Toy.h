//===- Toy.h - A dialect that works on Ballast's references -----*- C++ -*-===//

#ifndef TOY_H
#define TOY_H

#include "ballast/IR/Dialect.h"
#include "ballast/IR/Interfaces.h"

#include "mlir/Interfaces/ControlFlowInterfaces.h"

#include "ToyDialect.h.inc"

#define GET_OP_CLASSES
#include "ToyOps.h.inc"

#endif // TOY_H
