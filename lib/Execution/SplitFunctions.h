//===- SplitFunctions.h - Short functions for LLVM --------------*- C++ -*-===//

#ifndef BALLAST_LIB_EXECUTION_SPLITFUNCTIONS_H
#define BALLAST_LIB_EXECUTION_SPLITFUNCTIONS_H

namespace llvm {
class Module;
} // namespace llvm

namespace ballast {

/// Splits each long function into functions of bounded length, so that LLVM
/// takes linear time on the module. The module has to have its data layout.
void splitLongFunctions(llvm::Module &module);

} // namespace ballast

#endif // BALLAST_LIB_EXECUTION_SPLITFUNCTIONS_H
