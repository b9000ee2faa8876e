//===- Interfaces.cpp - Ops of other dialects on references ---------------===//

#include "ballast/IR/Interfaces.h"

#include "ballast/IR/Interfaces.cpp.inc"
