//===- Bytecode.h - The dialect's versioned encoding ------------*- C++ -*-===//

#ifndef BALLAST_LIB_IR_BYTECODE_H
#define BALLAST_LIB_IR_BYTECODE_H

#include "mlir/Bytecode/BytecodeImplementation.h"

namespace ballast {

struct Bytecode : mlir::BytecodeDialectInterface {
  explicit Bytecode(mlir::Dialect *dialect)
      : BytecodeDialectInterface(dialect) {}

  void writeVersion(mlir::DialectBytecodeWriter &writer) const final;
  std::unique_ptr<mlir::DialectVersion>
  readVersion(mlir::DialectBytecodeReader &reader) const final;

  mlir::LogicalResult
  writeType(mlir::Type type, mlir::DialectBytecodeWriter &writer) const final;
  mlir::Type readType(mlir::DialectBytecodeReader &reader) const final;
};

} // namespace ballast

#endif // BALLAST_LIB_IR_BYTECODE_H
