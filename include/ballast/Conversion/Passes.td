//===- Passes.td - Lowerings -------------------------------*- tablegen -*-===//

#ifndef BALLAST_CONVERSION_PASSES_TD
#define BALLAST_CONVERSION_PASSES_TD

include "mlir/Pass/PassBase.td"

defvar loweringDialects = [
  "::ballast::BallastDialect", "::mlir::arith::ArithDialect",
  "::mlir::bufferization::BufferizationDialect",
  "::mlir::cf::ControlFlowDialect", "::mlir::func::FuncDialect",
  "::mlir::LLVM::LLVMDialect", "::mlir::memref::MemRefDialect",
  "::mlir::scf::SCFDialect", "::mlir::tensor::TensorDialect"];

def ConvertToMemRef : Pass<"convert-ballast-to-memref", "::mlir::ModuleOp"> {
  let summary = "The reference lowering: each op does literally what it says";
  let description = [{
    Every read copies out of storage into a fresh `memref`, and every write
    copies back. A reference is a counted view in the runtime, and tags are
    plain whole copies that share nothing with the tuned ones. Other paths are
    tested against this one. Compute is left as it is.
  }];
  let dependentDialects = loweringDialects;
}

def ConvertToHost : Pass<"convert-ballast-to-host", "::mlir::ModuleOp"> {
  let summary = "Lower Ballast's ops alone to calls of the host runtime";
  let description = [{
    Run it after `ballast-bufferize`; accesses that are still on tensors copy.
    Each function with a body, or with a reference in its type, gains a trailing
    `BallastCall *`. A `cf.assert` follows each call that can fail. The
    declarations become the constants `ballast_manifest` and
    `ballast_initial_values`.
  }];
  let dependentDialects = loweringDialects;
}

def ConvertToCuda : Pass<"convert-ballast-to-cuda", "::mlir::ModuleOp"> {
  let summary = "Lower Ballast's ops alone to calls of the CUDA runtime";
  let description = [{
    As `convert-ballast-to-host`, with buffers in device memory. The output
    itself orders the copy stream after the compute stream with an event, issues
    an op's copies by `cudaMemcpyBatchAsync`, or where the runtime lacks that by
    `cudaMemcpyAsync`, waits once, and checks every status.
  }];
  let dependentDialects = loweringDialects;
}

def Sparsify : Pass<"ballast-sparsify", "::mlir::ModuleOp"> {
  let summary = "Compile compute on sparse tensors with upstream's sparsifier";
  let description = [{
    Follows `ballast-expand-compounds`. Each function that it made goes through
    the sparsifier alone, and equal ones only once. The function keeps its
    signature on dense tensors, writes none of its arguments, and returns
    buffers of its own. No support library is needed.
  }];
  let dependentDialects = loweringDialects;
}

def Deallocate : Pass<"ballast-deallocate", "::mlir::ModuleOp"> {
  let summary = "Free each temporary buffer soon after its last use";
  let description = [{
    Runs upstream's ownership-based deallocation. Deallocations that need an
    alias check at run time stay `bufferization.dealloc`, so that their
    bookkeeping can be lowered after the other buffers have gone to a device.
  }];
  let options = [
    Option<"simplifies", "simplify", "bool", "true",
           "Decide at compile time who owns a buffer, where that can be done">
  ];
  let dependentDialects = loweringDialects;
}

def OutlineCompute : Pass<"ballast-outline-compute", "::mlir::ModuleOp"> {
  let summary = "Give each distinct `linalg` op on buffers a function";
  let description = [{
    Ops that differ only in their operands share one, so a model's layers are
    compiled once, as host loops or as a kernel.
  }];
  let dependentDialects = loweringDialects;
}

def FoldTransposes : Pass<"ballast-fold-transposes", "::mlir::ModuleOp"> {
  let summary = "Let matrix products read a transposed input where it is";
  let description = [{
    Front ends write `x @ w.T` as a `linalg.transpose` and a product, which
    copies `w`. On tensors, this moves a swap of the last two axes into the
    indexing maps of a `linalg.matmul` or `linalg.batch_matmul`.
  }];
}

def LowerToBlas : Pass<"ballast-lower-to-blas", "::mlir::ModuleOp"> {
  let summary = "Turn matrix products on host buffers into calls of CBLAS";
  let description = [{
    A `linalg.matmul`, `batch_matmul`, `matvec` or `vecmat` whose operands are
    all `f32` or all `f64` becomes `cblas_?gemv` if its result has one row or one
    column, and else `cblas_?gemm`. Nothing is copied: transposed indexing maps
    and views become layouts and leading dimensions.

    A product stays as it is if it is empty, if a size or leading dimension
    needs more than 31 bits, or if a matrix is not made of dense rows or dense
    columns at increasing addresses. Where the types leave that open, the
    program decides at run time.

    Run it after `ballast-deallocate` and `convert-ballast-to-host`, which would
    take the calls for unknown effects. A BLAS sums in its own order, so results
    can differ in rounding from those of loops.
  }];
  let dependentDialects = loweringDialects;
}

def LowerToKernels : Pass<"ballast-lower-to-kernels", "::mlir::ModuleOp"> {
  let summary = "Turn `linalg` ops that name a `library_call` into calls";
  let description = [{
    An op on buffers with `library_call = "NAME"` becomes a call of the C
    function `_mlir_ciface_NAME`. That gets the op's operands in order: scalars
    by value, and each buffer as a pointer to upstream's descriptor, with any
    sizes and strides. An elementwise op may get one buffer as both an input and
    its output. `ballast-bufferize` fuses nothing with such an op.

    Run it after `ballast-deallocate` and `convert-ballast-to-host` or
    `convert-ballast-to-cuda`, which would take the calls for unknown effects.
  }];
  let dependentDialects = loweringDialects;
}

def CountCopies : Pass<"ballast-count-copies", "::mlir::ModuleOp"> {
  let summary = "Make a program count the bytes that it copies";
  let description = [{
    Follows `ballast-deallocate`. Each of these adds the bytes that it writes to
    the exported `i64` `ballast_copied_bytes`, every time it runs:

    - `memref.copy` and `bufferization.clone`;
    - `ballast.load`, `ballast.store` and `ballast.peek_into`;
    - a `linalg` op that yields an element of an input buffer, or one that it
      loads, unchanged: a copy, transpose, broadcast or gather;
    - a `memref.store` of a value straight from a `memref.load`.

    What libraries do is not counted: the transfers of tags, the runtime's
    swaps, its copy of an entry's results, and a BLAS's packing.
  }];
  let dependentDialects = loweringDialects;
}

def LowerComputeToCuda
    : Pass<"ballast-lower-compute-to-cuda", "::mlir::ModuleOp"> {
  let summary = "Put buffers on the device, and `linalg` ops in kernels";
  let description = [{
    Follows `convert-ballast-to-cuda`. Each `linalg` op becomes one kernel, with
    a thread for each point of its parallel dimensions and its reductions in
    order, so sums round as they do on the host. Kernels are embedded as PTX and
    launched with `cudaLaunchKernel`. Loads and stores outside them, and dense
    copies, become `cudaMemcpyAsync`.

    A thread that fails a `cf.assert` sets a flag and returns. The host waits for
    such a kernel, reads the flag, and fails the call with the check's message.
  }];
  let options = [
    Option<"chip", "chip", "std::string", [{"sm_75"}],
           "The oldest GPU architecture to run on">,
    Option<"hostCompute", "host-compute", "bool", "false",
           "Run each kernel's grid as a loop on the host, for a CUDA runtime "
           "whose device memory the host can address">
  ];
  let dependentDialects = !listconcat(loweringDialects,
      ["::mlir::affine::AffineDialect", "::mlir::gpu::GPUDialect",
       "::mlir::linalg::LinalgDialect", "::mlir::NVVM::NVVMDialect"]);
}

def LowerBuffers : Pass<"ballast-lower-buffers", "::mlir::ModuleOp"> {
  let summary = "Allocate and copy host buffers through the runtime";
  let description = [{
    The runtime frees what a failed call leaves behind, and its copy uses all
    cores. Copies with strides become `linalg.copy`.
  }];
  let dependentDialects = !listconcat(loweringDialects,
      ["::mlir::linalg::LinalgDialect"]);
}

def ExpandFloat8 : Pass<"ballast-expand-float8"> {
  let summary = "Compute on floats of 8 bits or fewer in a wider type";
  let description = [{
    Rewrites `arith` and `math` ops on scalars of these types, with conversions
    made of integer ops. Each result is rounded once, to nearest with ties to
    even.

    | Types | An overflow gives |
    |---|---|
    | `f8E5M2` | An infinity |
    | `f8E4M3FN`, `f8E4M3FNUZ`, `f8E5M2FNUZ` | NaN |
    | `f4E2M1FN`, `f6E2M3FN`, `f6E3M2FN` | The largest number, as does NaN |
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect"];
}

def ExpandRounding : Pass<"ballast-expand-rounding"> {
  let summary = "Give `arith.truncf` the rounding mode that it asks for";
  let description = [{
    Upstream's lowering rounds to nearest whatever the mode is. This rounds to
    nearest, compares, and takes the neighbouring number where the mode wants it.
    It also makes a conversion from `f64` or an integer to `bf16` round once, and
    not twice. It leaves results of 8 bits or fewer alone.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect"];
}

def MoveBFloatAsBits : Pass<"ballast-move-bfloat-as-bits"> {
  let summary = "Load, store, select and carry `bf16` values as integers";
  let description = [{
    Runs on the LLVM dialect. For most CPUs, LLVM holds a `bf16` as an `f32` from
    one block to the next, and the way back loses a NaN's payload. A program may
    keep other data in those bits, through a `ballast.bitcast`.
  }];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect"];
}

def LowerCalls : Pass<"ballast-lower-calls", "::mlir::ModuleOp"> {
  let summary = "Make entries, and turn failed checks into a status";
  let description = [{
    Follows `convert-scf-to-cf`. Each public function `NAME` gets a
    `BallastEntry` called `ballast_entry_NAME`. A `cf.assert` that fails records
    its message in the call and returns, and so does each caller in turn.
  }];
  let dependentDialects = !listconcat(loweringDialects,
      ["::mlir::ub::UBDialect"]);
}

def VerifyLowered : Pass<"ballast-verify-lowered", "::mlir::ModuleOp"> {
  let summary = "Fail unless every op is of the LLVM dialect";
  let description = [{
    Upstream's conversions pass over an op that they do not know. The host and
    CUDA pipelines end with this pass, which names the first such op.
  }];
}

#endif // BALLAST_CONVERSION_PASSES_TD
