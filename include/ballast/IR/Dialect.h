//===- Dialect.h - The Ballast dialect --------------------------*- C++ -*-===//
//
// Declares the ops, types and attributes of the dialect, the resources that
// their memory effects name, and the queries that classify them.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_IR_DIALECT_H
#define BALLAST_IR_DIALECT_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "mlir/Interfaces/ViewLikeInterface.h"

#include "ballast/IR/Dialect.h.inc"

#define GET_ATTRDEF_CLASSES
#include "ballast/IR/Attributes.h.inc"

#define GET_TYPEDEF_CLASSES
#include "ballast/IR/Types.h.inc"

namespace ballast {

/// The resource for the elements that references name.
struct StorageResource : mlir::SideEffects::Resource::Base<StorageResource> {
  llvm::StringRef getName() final { return "ballast.storage"; }
};

/// The resource for the contents of tags.
struct TagResource : mlir::SideEffects::Resource::Base<TagResource> {
  llvm::StringRef getName() final { return "ballast.tags"; }
};

/// The resource for the messages between ranks.
struct RanksResource : mlir::SideEffects::Resource::Base<RanksResource> {
  llvm::StringRef getName() final { return "ballast.ranks"; }
};

/// The resource for the state of the embedder's kernels, such as a stream of
/// random numbers.
struct KernelResource : mlir::SideEffects::Resource::Base<KernelResource> {
  llvm::StringRef getName() final { return "ballast.kernels"; }
};

/// The resource for a call's status, which an op that only checks may set.
struct StatusResource : mlir::SideEffects::Resource::Base<StatusResource> {
  llvm::StringRef getName() final { return "ballast.status"; }
};

inline bool isRef(mlir::Type type) { return llvm::isa<RefType>(type); }

/// The type of the tensor that `ref` refers to.
inline mlir::RankedTensorType getReferencedType(mlir::Value ref) {
  return llvm::cast<RefType>(ref.getType()).getTensorType();
}

/// The dense buffer that holds a reference's elements.
inline mlir::MemRefType getBufferType(RefType type) {
  mlir::RankedTensorType tensor = type.getTensorType();
  return mlir::MemRefType::get(tensor.getShape(), tensor.getElementType());
}

/// The buffer for a reference's elements, with a dynamic offset and strides.
mlir::MemRefType getStridedBufferType(RefType type);

/// `known` as an attribute if it is static, and otherwise `computed`. Ops that
/// build a memref need an attribute wherever the memref's type is static.
mlir::OpFoldResult preferStatic(int64_t known, mlir::Value computed);

/// Whether `type` is a sparse tensor, or a quantized tensor or scalar. A
/// reference counts as the tensor that it refers to. A compound is a value that
/// is sparse or quantized, and is stored as several dense parts.
bool isSparse(mlir::Type type);
bool isQuantized(mlir::Type type);
inline bool isCompound(mlir::Type type) {
  return isSparse(type) || isQuantized(type);
}

/// Whether ranks can add up elements of this type, as a `partial` sharding
/// needs.
bool isSummable(mlir::Type element);

/// Formats a table's keys, which have passed the verifier, as a JSON list.
std::string formatKeys(mlir::ArrayAttr keys);

/// The size of an element in memory, or 0 if its type does not tell.
int64_t getElementBytes(mlir::Type element);

/// The size of `element` in bytes, or 0 if `ballast.bitcast` does not accept
/// that type.
unsigned getBitcastBytes(mlir::Type element);

} // namespace ballast

#define GET_OP_CLASSES
#include "ballast/IR/Ops.h.inc"

namespace ballast {

/// Whether `op` is an access: it reads, writes or queries storage through its
/// reference operands, and does not pass them on.
inline bool isAccess(mlir::Operation *op) {
  return llvm::isa<ReadOp, InplaceOp, SwapOp, DimOp, RequireOp, HasValueOp>(op);
}

/// Whether `op` carries `ballast.in_place`.
inline bool demandsInPlace(mlir::Operation *op) {
  return op->hasAttr(BallastDialect::kInPlaceAttr);
}

/// Gives `to` the `ballast.in_place` of `from`, if it has one. A rewrite that
/// replaces a write or a parameter has to keep the demand.
inline void copyInPlaceDemand(mlir::Operation *from, mlir::Operation *to) {
  if (mlir::Attribute demand = from->getAttr(BallastDialect::kInPlaceAttr))
    to->setAttr(BallastDialect::kInPlaceAttr, demand);
}

/// Whether `op` only declares something in its module.
inline bool isDeclaration(mlir::Operation *op) {
  return llvm::isa<BucketOp, NamedViewOp, ParameterOp, TagOp>(op);
}

/// Whether `op` uses the keys of the table that its `parameter` names.
inline bool usesKeys(mlir::Operation *op) {
  return llvm::isa<LookupOp, LookupIntoOp, KeysOp, KeysIntoOp>(op);
}

/// Whether `op` makes a view of its first operand.
inline bool isView(mlir::Operation *op) {
  return llvm::isa<SliceOp, ReshapeOp, TransposeOp, BitcastOp, RowsOp,
                   RowsFromOp, StridedOp>(op);
}

} // namespace ballast

#endif // BALLAST_IR_DIALECT_H
