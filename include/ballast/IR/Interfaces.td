//===- Interfaces.td - Ops of other dialects on references -*- tablegen -*-===//

#ifndef BALLAST_IR_INTERFACES_TD
#define BALLAST_IR_INTERFACES_TD

include "mlir/IR/Interfaces.td"

def Ballast_InplaceOpInterface : OpInterface<"InplaceOpInterface"> {
  let cppNamespace = "::ballast";
  let description = [{
    An op that reads and updates storage through its reference operands. It
    reads all of them before it writes any, and writes them in the order of its
    operands, so they may overlap.

    `ballast-record-parameters` replaces it by reads, the ops of `buildValues`,
    and a `ballast.inplace` for each operand that it writes. Until then, upstream
    passes go by the memory effects that the op declares.
  }];
  let methods = [
    InterfaceMethod<[{
      Whether the op writes through this operand, which is a reference.
    }], "bool", "writesThrough", (ins "::mlir::OpOperand &":$operand)>,
    InterfaceMethod<[{
      Builds what the op computes, from ops of any dialect. In `operands`, each
      reference has been replaced by the tensor that it holds. Returns the new
      tensor of each written operand, and then the op's results. A failure has
      reported its own error.
    }], "::mlir::FailureOr<::llvm::SmallVector<::mlir::Value>>", "buildValues",
    (ins "::mlir::OpBuilder &":$builder, "::mlir::ValueRange":$operands)>,
  ];
}

def Ballast_ViewOpInterface : OpInterface<"ViewOpInterface"> {
  let cppNamespace = "::ballast";
  let description = [{
    An op whose results are views of references. `ballast-record-parameters`
    replaces it by the ops of `buildViews`.
  }];
  let methods = [
    InterfaceMethod<[{
      Builds each result from Ballast's views, or from other ops with this
      interface. `ballast.strided` and `ballast.rows` can express any choice of
      elements. A failure has reported its own error.
    }], "::mlir::FailureOr<::llvm::SmallVector<::mlir::Value>>", "buildViews",
    (ins "::mlir::OpBuilder &":$builder)>,
  ];
}

#endif // BALLAST_IR_INTERFACES_TD
