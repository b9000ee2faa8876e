//===- ConflictCopier.h - The state of the in-place analysis ----*- C++ -*-===//

#ifndef BALLAST_LIB_TRANSFORMS_BUFFERIZE_INPLACE_CONFLICTCOPIER_H
#define BALLAST_LIB_TRANSFORMS_BUFFERIZE_INPLACE_CONFLICTCOPIER_H

#include "LaterUses.h"
#include "TensorPlaces.h"
#include "Transforms/Bufferize/Explain/CopyReason.h"

#include "mlir/Interfaces/FunctionInterfaces.h"

namespace ballast {

/// Walks one function in program order, and inserts the copies that its writes
/// need. It tracks the place of every tensor that has been defined so far, and
/// which tensors each buffer still holds. InPlace.cpp describes the algorithm.
class ConflictCopier {
public:
  /// `isCalled` says whether the module names the function. Only then do its
  /// results have to be in separate, writable buffers.
  ConflictCopier(mlir::FunctionOpInterface function, const BufferUses &uses,
                 bool isCalled)
      : function(function), uses(uses), isCalled(isCalled), order(function) {}

  /// Returns the summary of the function, for its callers.
  llvm::FailureOr<CalleeUses> run();

private:
  using Buffers = llvm::SmallSetVector<FutureBuffer *, 2>;

  struct Tensor {
    TensorPlace *place;
    /// Whether the elements are unspecified, as those of a `tensor.empty` are.
    bool isBlank;
    /// The uses of the tensor. They are not tracked if none of its buffers is
    /// writable, since no write can then destroy the tensor.
    std::optional<LaterUses> later;
  };

  static bool isTensor(mlir::Value value) {
    return llvm::isa<mlir::TensorType>(value.getType());
  }
  TensorPlace *getPlace(mlir::Value tensor) const {
    return tensors.at(tensor).place;
  }
  llvm::ArrayRef<FutureBuffer *> getBuffers(mlir::Value tensor) const {
    return getPlace(tensor)->getBuffers();
  }
  FutureBuffer *makeBuffer() { return &buffers.emplace_back(scope); }
  /// The place of a tensor that has a new buffer to itself.
  TensorPlace *makePlace(mlir::Value tensor) {
    return places.make(tensor.getType(), makeBuffer());
  }
  /// Whether the current block may write `buffer`. A block that may run
  /// repeatedly must not write a buffer from outside.
  bool isWritableHere(const FutureBuffer *buffer) const {
    return buffer->isWritable && buffer->scope == scope;
  }

  // Where tensors lie: Results.cpp.
  void define(mlir::Value tensor, TensorPlace *place, bool isBlank = false);
  llvm::ArrayRef<mlir::Value> getResidents(FutureBuffer *buffer);
  bool isUnshared(FutureBuffer *buffer, size_t residents);
  TensorPlace *findPlace(mlir::OpResult result, bool &isBlank);
  void defineResults(mlir::Operation *op);

  // Which writes need a copy: Writes.cpp.
  mlir::Value buildCopy(mlir::OpBuilder &builder, mlir::Location loc,
                        mlir::Value tensor, bool withElements);
  void replaceByCopy(mlir::OpOperand &use, const CopyReason &reason,
                     bool withElements = true);
  void copyAside(mlir::Value tensor, const CopyReason &reason);
  bool ignores(mlir::OpOperand &use, TensorPlace *place,
               const TensorPlace *target, unsigned &budget);
  std::optional<CopyReason> makeRoomForWrite(mlir::OpOperand &write);
  void visitWrites(mlir::Operation *op);

  // The walk through control flow: InPlace.cpp.
  void separateBuffers(llvm::MutableArrayRef<mlir::OpOperand> operands,
                       bool isReturn);
  void defineLoopResults(mlir::Operation *loop, mlir::ValueRange inits,
                         llvm::function_ref<mlir::Value(unsigned)> findInit);
  void visitLoopBody(mlir::Region &region);
  void visitFor(mlir::scf::ForOp loop);
  void visitWhile(mlir::scf::WhileOp loop);
  void visitForall(mlir::scf::ForallOp loop);
  void visitReturn(mlir::Operation *op);
  void visit(mlir::Region &region);
  void visit(mlir::Block &block);

  mlir::FunctionOpInterface function;
  const BufferUses &uses;
  bool isCalled;
  ProgramOrder order;
  WalkPosition position;
  /// The innermost block around the current op that may run more than once, or
  /// else the function's block.
  mlir::Block *scope = nullptr;

  std::deque<FutureBuffer> buffers;
  /// Stands for all buffers that must not be written, such as those of
  /// constants. Arguments have buffers of their own even if they are read-only.
  FutureBuffer readOnly{nullptr, /*isWritable=*/false};
  TensorPlaces places;
  llvm::DenseMap<mlir::Value, Tensor> tensors;
  CalleeUses summary;
  bool hasSeenReturn = false;
  bool hasFailed = false;
};

} // namespace ballast

#endif // BALLAST_LIB_TRANSFORMS_BUFFERIZE_INPLACE_CONFLICTCOPIER_H
