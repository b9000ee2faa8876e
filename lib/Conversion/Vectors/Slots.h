//===- Slots.h - The memory that holds vectors ------------------*- C++ -*-===//

#ifndef BALLAST_LIB_CONVERSION_VECTORS_SLOTS_H
#define BALLAST_LIB_CONVERSION_VECTORS_SLOTS_H

#include "Conversion/BallastToRuntime/RuntimeCalls.h"
#include "Transforms/Support/IndexMath.h"

#include "mlir/Conversion/LLVMCommon/TypeConverter.h"

namespace ballast {

/// The position of an element in a vector: an index for each dimension.
using Lane = llvm::SmallVector<mlir::OpFoldResult, 4>;

/// Host memory with the elements of one vector, in row-major order.
struct Slot {
  mlir::Value address;
  mlir::VectorType type;
};

/// Builds the slots of one function, and accesses of them, at the position of
/// `calls`. These are ops of the LLVM dialect, and not on a `memref`, so they
/// stay on the host when the CUDA pipeline moves all buffers to the device.
class Slots {
public:
  explicit Slots(RuntimeCalls &calls)
      : calls(calls), converter(calls.getContext()) {}

  /// A slot with unspecified elements, which lives until its last access.
  Slot make(mlir::VectorType type);
  mlir::Value load(Slot slot, const Lane &lane);
  void store(mlir::Value element, Slot slot, const Lane &lane);

  /// Convert between a slot and an SSA value of its vector type.
  mlir::Value loadVector(Slot slot);
  Slot storeVector(mlir::Value vector);

  /// Convert between an element and the signless integer with its bits.
  mlir::Value toBits(mlir::Value element);
  mlir::Value fromBits(mlir::Value bits, mlir::Type element);

  /// Gives every slot its memory. Call it once, after the last access is built.
  void allocate(mlir::func::FuncOp function);

private:
  mlir::Type getStoredType(mlir::Type element);
  mlir::Value getAddress(Slot slot, const Lane &lane);
  mlir::Value convert(mlir::Value value, mlir::Type type);
  mlir::Value resize(mlir::Value value, mlir::Type type);

  RuntimeCalls &calls;
  mlir::LLVMTypeConverter converter;
  /// The ops that stand for the slots' addresses, with the slots' bytes.
  llvm::DenseMap<mlir::Operation *, int64_t> placeholders;
};

} // namespace ballast

#endif // BALLAST_LIB_CONVERSION_VECTORS_SLOTS_H
