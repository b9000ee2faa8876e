//===- KernelOps.td - Calls of the embedder's kernels ------*- tablegen -*-===//

#ifndef BALLAST_IR_KERNELOPS_TD
#define BALLAST_IR_KERNELOPS_TD

class Ballast_KernelOp<string mnemonic>
    : Ballast_Op<mnemonic, [AttrSizedOperandSegments,
        DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  string kernelFormat = [{
    $kernel (`ins` `(` $inputs^ `:` type($inputs) `)`)?
    (`outs` `(` $outputs^ `:` type($outputs) `)`)? attr-dict
    (`->` type($results)^)?
  }];
  let hasVerifier = 1;
}

def Ballast_InvokeOp : Ballast_KernelOp<"invoke"> {
  let summary = "Runs a kernel that the embedder supplies";
  let description = [{
    The kernel reads `ins`, and reads and updates `outs`, whose new values are
    the first results. It allocates each further result itself, and so decides
    its dynamic sizes. It sees every tensor dense and row-major. It is an error
    if the kernel fails, or if a result does not have its type.

    An `ordered` op is never removed, merged, or moved past another one, as a
    kernel that draws random numbers needs. Any other may be merged with an
    equal one, or vanish with its error if nothing uses it. Neither accesses
    storage. [Embedding](../guides/embedding.md#kernels-by-name) shows how to
    supply kernels, which run on the host only.

    ```mlir
    %new, %top = ballast.invoke ordered "sample"
        ins(%logits, %k : tensor<?x4xf32>, i64) outs(%seen : tensor<8xf32>)
        -> tensor<8xf32>, tensor<?xi64>
    ```
  }];
  let arguments = (ins StrAttr:$kernel,
      Variadic<AnyTypeOf<[AnyRankedTensor, I64, F64, I1]>>:$inputs,
      Variadic<AnyRankedTensor>:$outputs, UnitAttr:$ordered);
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let assemblyFormat = "(`ordered` $ordered^)?" # kernelFormat;
  let extraClassDeclaration = [{
    /// The result that is the new value of `operand`, or null for an input.
    ::mlir::OpResult getTiedResult(::mlir::OpOperand &operand);
    /// The operand that `result` is the new value of, or null if the kernel
    /// allocates the result.
    ::mlir::OpOperand *getTiedOperand(::mlir::OpResult result);
    /// The same operand's value, or null.
    ::mlir::Value getUpdated(::mlir::OpResult result) {
      ::mlir::OpOperand *operand = getTiedOperand(result);
      return operand ? operand->get() : ::mlir::Value();
    }
  }];
}

def Ballast_InvokeOnBuffersOp : Ballast_KernelOp<"invoke_on_buffers"> {
  let summary = "A `ballast.invoke` on dense buffers";
  let description = [{
    The results are the buffers that the kernel allocates, and are freed like
    those of `memref.alloc`. The op is always ordered. Bufferization makes this
    op; front ends do not.
  }];
  let arguments = (ins StrAttr:$kernel,
      Variadic<AnyTypeOf<[AnyMemRef, I64, F64, I1]>>:$inputs,
      Variadic<AnyMemRef>:$outputs);
  let results = (outs Variadic<AnyMemRef>:$results);
  let assemblyFormat = kernelFormat;
}

#endif // BALLAST_IR_KERNELOPS_TD
