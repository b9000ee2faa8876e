//===- BufferUses.h - What ops do with their tensors' buffers ---*- C++ -*-===//

#ifndef BALLAST_LIB_TRANSFORMS_BUFFERIZE_INPLACE_BUFFERUSES_H
#define BALLAST_LIB_TRANSFORMS_BUFFERIZE_INPLACE_BUFFERUSES_H

#include "mlir/Dialect/Bufferization/Transforms/OneShotAnalysis.h"
#include "mlir/Interfaces/CallInterfaces.h"

namespace ballast {

/// The options under which upstream's interfaces describe and rewrite ops.
/// Functions take and return dense buffers.
mlir::bufferization::OneShotBufferizationOptions getBufferizationOptions();

/// The summary of a function: what it does with the buffers that it is passed.
struct CalleeUses {
  struct Result {
    /// The arguments whose buffers the result may be in. If it is in none of
    /// them, it is in a writable buffer that holds no other result.
    llvm::SmallVector<unsigned, 1> arguments = {};
    /// Whether the result is always exactly the buffer of its one argument.
    bool isArgument = false;
  };

  /// For each argument, whether its elements may be read, and may be written.
  llvm::BitVector reads, writes;
  llvm::SmallVector<Result> results;
};

/// Says what an op will do with the buffer of a tensor operand once it is
/// bufferized. The answers are those of upstream's `BufferizableOpInterface`,
/// except that calls go by the summaries of their callees, and `linalg` ops by
/// what their bodies really read.
class BufferUses {
public:
  /// Whether the op, or a view that it makes, may need the operand's elements.
  bool needsElements(mlir::OpOperand &use) const;
  bool writes(mlir::OpOperand &use) const;
  /// Whether a result that is in no operand's buffer may be written.
  bool isWritable(mlir::OpResult result) const;

  /// The values that may be in the buffer of `use`, if the op works in place.
  mlir::bufferization::AliasingValueList getAliases(mlir::OpOperand &use) const;
  /// The operands in whose buffers `result` may be.
  mlir::bufferization::AliasingOpOperandList
  getSources(mlir::OpResult result) const;

  /// Records the summary of `callee`. A function that has no summary yet is
  /// taken to read, write and return any of its arguments.
  void describe(mlir::StringAttr callee, CalleeUses uses);

private:
  const CalleeUses *findCallee(mlir::CallOpInterface call) const;

  mlir::bufferization::OneShotBufferizationOptions options =
      getBufferizationOptions();
  mlir::bufferization::AnalysisState state{options};
  llvm::DenseMap<mlir::StringAttr, CalleeUses> callees;
  /// For a callee and one of its arguments, the results that may be in that
  /// argument's buffer.
  llvm::DenseMap<std::pair<mlir::StringAttr, unsigned>,
                 llvm::SmallVector<unsigned, 1>>
      returnedAs;
};

} // namespace ballast

#endif // BALLAST_LIB_TRANSFORMS_BUFFERIZE_INPLACE_BUFFERUSES_H
