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
    Lowers Ballast's ops in the simplest way, so that the other lowerings can be
    tested against it. Every read copies out of storage into a new `memref`, and
    every write copies back. A reference is a reference-counted view in the
    runtime. A tag is a plain copy of whole parameters, and shares no code with
    the tags of the other lowerings. Compute is left as it is.
  }];
  let dependentDialects = loweringDialects;
}

def ConvertToHost : Pass<"convert-ballast-to-host", "::mlir::ModuleOp"> {
  let summary = "Lower Ballast's ops alone to calls of the host runtime";
  let description = [{
    Turns Ballast's ops into calls of the host runtime, and leaves all other ops
    as they are. Run it after `ballast-bufferize`; an access that is still on
    tensors is lowered to a copy.

    Each function that has a body, or a reference in its type, gains a trailing
    `BallastCall *` argument. A `cf.assert` follows each runtime call that can
    fail. The module's declarations become the constants `ballast_manifest` and
    `ballast_initial_values`.

    `ballast/Conversion/BallastToRuntime.h` offers the patterns of this pass, and
    of the other two conversions, for use in a pass of your own.
  }];
  let dependentDialects = loweringDialects;
}

def ConvertToCuda : Pass<"convert-ballast-to-cuda", "::mlir::ModuleOp"> {
  let summary = "Lower Ballast's ops alone to calls of the CUDA runtime";
  let description = [{
    Like `convert-ballast-to-host`, but buffers are in device memory, and the
    lowered code makes the CUDA calls of a tag op itself. It orders the copy
    stream after the compute stream with an event, issues the op's copies, waits
    once, and checks every status. The copies use `cudaMemcpyBatchAsync`, or
    `cudaMemcpyAsync` if the CUDA runtime lacks that. The architecture page
    [shows the IR](../internals/architecture.md#5-the-cuda-calls).
  }];
  let dependentDialects = loweringDialects;
}

def Sparsify : Pass<"ballast-sparsify", "::mlir::ModuleOp"> {
  let summary = "Compile compute on sparse tensors with upstream's sparsifier";
  let description = [{
    Run it after `ballast-expand-compounds`, which moves each op on sparse
    tensors into a function of its own. This pass compiles each such function
    with upstream's sparsifier, in a nested pipeline. Equal functions are
    compiled only once.

    A function keeps its signature on dense tensors, writes none of its
    arguments, and returns new buffers. The code needs no sparse support
    library.
  }];
  let dependentDialects = loweringDialects;
}

def FreeBuffers : Pass<"ballast-free-buffers", "::mlir::ModuleOp"> {
  let summary = "Free each temporary buffer after its last use";
  let description = [{
    Frees each buffer that a function allocates or gets from a call, right after
    its last use, in linear time. Where a buffer passes through an `scf` op, an
    `i1` goes with it and says who owns it. A function returns only buffers that
    it owns, and clones any other. A function with branches between blocks gets
    upstream's `ownership-based-buffer-deallocation` instead.

    ```mlir
    func.func @fill(%x: f32, %out: memref<4xf32>) {
      %t = memref.alloc() : memref<4xf32>
      linalg.fill ins(%x : f32) outs(%t : memref<4xf32>)
      memref.copy %t, %out : memref<4xf32> to memref<4xf32>
      return
    }
    ```

    becomes

    ```mlir
    func.func @fill(%x: f32, %out: memref<4xf32>) {
      %t = memref.alloc() : memref<4xf32>
      linalg.fill ins(%x : f32) outs(%t : memref<4xf32>)
      memref.copy %t, %out : memref<4xf32> to memref<4xf32>
      memref.dealloc %t : memref<4xf32>
      return
    }
    ```

    The pipeline `ballast-deallocate` is this pass and then
    `ballast-finish-deallocation`.
  }];
  let dependentDialects = loweringDialects;
}

def LowerRegions : Pass<"ballast-lower-regions", "::mlir::ModuleOp"> {
  let summary = "Lower `scf` to branches in linear time";
  let description = [{
    Does what upstream's `convert-scf-to-cf` does, with the same patterns. That
    pass takes quadratic time on a block with many branches or loops.
  }];
  let dependentDialects = loweringDialects;
}

def Simplify : Pass<"ballast-simplify", "::mlir::ModuleOp"> {
  let summary = "Run CSE, folding and a few of upstream's canonicalizations";
  let description = [{
    Runs CSE, folding, and a
    [short list](../internals/rationale.md#only-named-patterns-run) of upstream's
    canonicalization patterns on each function, until nothing changes. It stands
    in for `canonicalize`, some of whose patterns miscompile ordinary programs.
  }];
  let dependentDialects = loweringDialects;
}

def FinishDeallocation
    : Pass<"ballast-finish-deallocation", "::mlir::ModuleOp"> {
  let summary = "Lower clones, and settle who owns most buffers";
  let description = [{
    The last pass of `ballast-deallocate`. It turns each `bufferization.clone`
    of a dense buffer into an allocation and a copy. It then simplifies, which
    settles at compile time who owns most buffers.

    ```mlir
    func.func @same(%a: memref<4xf32>) -> memref<4xf32> {
      %copy = bufferization.clone %a : memref<4xf32> to memref<4xf32>
      return %copy : memref<4xf32>
    }
    ```

    becomes

    ```mlir
    func.func @same(%a: memref<4xf32>) -> memref<4xf32> {
      %copy = memref.alloc() : memref<4xf32>
      memref.copy %a, %copy : memref<4xf32> to memref<4xf32>
      return %copy : memref<4xf32>
    }
    ```
  }];
  let options = [
    Option<"simplifies", "simplify", "bool", "true",
           "If false, only lower the clones">
  ];
  let dependentDialects = loweringDialects;
}

def ReuseBuffers : Pass<"ballast-reuse-buffers", "::mlir::ModuleOp"> {
  let summary = "Use a buffer itself in place of a new copy of it";
  let description = [{
    Removes a copy that fills a new buffer, if neither buffer is written while
    the other is still needed. The source is a temporary, or an argument of an
    entry. So a `ballast.var` takes over the buffer of its first value, or shares
    it while both are only read. Run it between `ballast-bufferize` and
    `ballast-deallocate`.

    Among kernels it saves more memory. An elementwise op writes over a kernel's
    result that nothing else needs. An elementwise result that is unused for 16
    kernels is computed again, if its inputs are kept anyway. An allocation moves
    past the kernels that do not use it.

    ```mlir
    func.func @first(%a: memref<4xf32>, %i: index) -> f32 {
      %copy = memref.alloc() : memref<4xf32>
      memref.copy %a, %copy : memref<4xf32> to memref<4xf32>
      %x = memref.load %copy[%i] : memref<4xf32>
      return %x : f32
    }
    ```

    becomes

    ```mlir
    func.func @first(%a: memref<4xf32>, %i: index) -> f32 {
      %x = memref.load %a[%i] : memref<4xf32>
      return %x : f32
    }
    ```
  }];
  let dependentDialects = loweringDialects;
}

def FuseLoops : Pass<"ballast-fuse-loops", "::mlir::ModuleOp"> {
  let summary = "Join elementwise ops on buffers that share an operand";
  let description = [{
    Makes one loop of an optimizer's updates of a weight and its moments. Two
    elementwise `linalg` ops are joined if they access a buffer at the same
    element in each iteration, and no other buffers of theirs may overlap. A
    temporary that only carries values between them disappears. Rounding does
    not change. Run it between `ballast-bufferize` and `ballast-deallocate`.

    ```mlir
    func.func @twice(%a: memref<4xf32>) {
      linalg.abs ins(%a : memref<4xf32>) outs(%a : memref<4xf32>)
      linalg.sqrt ins(%a : memref<4xf32>) outs(%a : memref<4xf32>)
      return
    }
    ```

    becomes

    ```mlir
    #map = affine_map<(d0) -> (d0)>
    func.func @twice(%a: memref<4xf32>) {
      linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel"]} ins(%a : memref<4xf32>) outs(%a : memref<4xf32>) {
      ^bb0(%in: f32, %out: f32):
        %0 = math.absf %in : f32
        %1 = math.sqrt %0 : f32
        linalg.yield %1 : f32
      }
      return
    }
    ```

    No op moves past a tag op, a call or control flow. Copies, ops with a
    `library_call` and ops with a check in their body are left alone.
  }];
  let dependentDialects = !listconcat(loweringDialects,
      ["::mlir::linalg::LinalgDialect"]);
}

def OutlineCompute : Pass<"ballast-outline-compute", "::mlir::ModuleOp"> {
  let summary = "Give each distinct `linalg` op on buffers a function";
  let description = [{
    Moves each `linalg` op on buffers into a private function. Ops that differ
    only in their operands share a function, so the repeated layers of a model
    are compiled once, as host loops or as a kernel.

    ```mlir
    func.func @clear(%x: f32, %a: memref<4xf32>, %b: memref<4xf32>) {
      linalg.fill ins(%x : f32) outs(%a : memref<4xf32>)
      linalg.fill ins(%x : f32) outs(%b : memref<4xf32>)
      return
    }
    ```

    becomes

    ```mlir
    func.func @clear(%x: f32, %a: memref<4xf32>, %b: memref<4xf32>) {
      call @ballast.compute.0(%x, %a) : (f32, memref<4xf32>) -> ()
      call @ballast.compute.0(%x, %b) : (f32, memref<4xf32>) -> ()
      return
    }
    func.func private @ballast.compute.0(%x: f32, %out: memref<4xf32>) attributes {no_inline} {
      linalg.fill ins(%x : f32) outs(%out : memref<4xf32>)
      return
    }
    ```
  }];
  let dependentDialects = loweringDialects;
}

def FoldTransposes : Pass<"ballast-fold-transposes", "::mlir::ModuleOp"> {
  let summary = "Let matrix products read a transposed input where it is";
  let description = [{
    Front ends write `x @ w.T` as a `linalg.transpose` and a product, which
    copies `w`. If a transpose swaps the last two axes of an input of a
    `linalg.matmul` or `linalg.batch_matmul`, this pass moves the swap into the
    product's indexing maps. Run it before bufferization.
  }];
}

def LowerToBlas : Pass<"ballast-lower-to-blas", "::mlir::ModuleOp"> {
  let summary = "Turn matrix products on host buffers into calls of CBLAS";
  let description = [{
    A `linalg.matmul`, `batch_matmul`, `matvec` or `vecmat` whose operands are
    all `f32` or all `f64` becomes `cblas_?gemv` if its result has one row or one
    column, and else `cblas_?gemm`. Nothing is copied: transposed indexing maps
    and views become layouts and leading dimensions.

    A product is left as it is if it is empty, if a size or leading dimension
    needs more than 31 bits, or if a matrix has neither dense rows nor dense
    columns at increasing addresses. If the types do not settle that, the
    program decides at run time.

    Run it after `ballast-deallocate` and `convert-ballast-to-host`, which would
    assume that the calls can do anything. A BLAS sums in its own order, so its
    results can differ in rounding from those of loops.
  }];
  let dependentDialects = loweringDialects;
}

def LowerToKernels : Pass<"ballast-lower-to-kernels", "::mlir::ModuleOp"> {
  let summary = "Turn `linalg` ops that name a `library_call` into calls";
  let description = [{
    Lets an embedder supply its own kernels. A `linalg` op on buffers with
    `library_call = "NAME"` becomes a call of the C function
    `_mlir_ciface_NAME`.

    The function gets the op's operands in order: scalars by value, and each
    buffer as a pointer to upstream's descriptor, with any sizes and strides. An
    elementwise op may get the same buffer as both an input and its output.
    `ballast-bufferize` fuses nothing with such an op.

    Run it after `ballast-deallocate` and `convert-ballast-to-host` or
    `convert-ballast-to-cuda`, which would assume that the calls can do
    anything.
  }];
  let dependentDialects = loweringDialects;
}

def CountCopies : Pass<"ballast-count-copies", "::mlir::ModuleOp"> {
  let summary = "Make a program count the bytes that it copies";
  let description = [{
    Instruments a program to measure how much it copies. Run it after
    `ballast-deallocate`. Each time that one of these ops runs, it adds the
    bytes that it writes to the exported `i64` `ballast_copied_bytes`:

    - `memref.copy` and `bufferization.clone`;
    - `ballast.load`, `ballast.store` and `ballast.peek_into`;
    - a `linalg` op that yields an element of an input buffer, or one that it
      loads, unchanged: a copy, transpose, broadcast or gather;
    - a `memref.store` of a value straight from a `memref.load`.

    Copies inside libraries are not counted: the transfers of tags, the
    runtime's swaps, its copy of an entry's results, and the packing that a BLAS
    does.
  }];
  let dependentDialects = loweringDialects;
}

def LowerComputeToCuda
    : Pass<"ballast-lower-compute-to-cuda", "::mlir::ModuleOp"> {
  let summary = "Put buffers on the device, and `linalg` ops in kernels";
  let description = [{
    Run it after `convert-ballast-to-cuda`. Each `linalg` op queues a job, which
    names a kernel and the memory that it reads and writes. Sizes and strides
    are arguments, so equal ops on dense buffers of any shape share a kernel, and
    the runtime runs all independent jobs of a kernel in one launch. A nested
    pipeline compiles the kernels to PTX, which is embedded in the module.

    A thread takes up to 16 bytes of each contiguous operand at once, where they
    are aligned. A sum, extreme, integer product or bitwise reduction of more
    than 256 elements is split among threads, in an order that shapes and types
    decide. Other reductions, and matrix products, run in order in a thread.

    Copies and stores are jobs too, or `cudaMemcpyAsync` in a module that needs
    no kernel. A load outside a kernel is a `cudaMemcpyAsync` and a wait.

    A thread that fails a `cf.assert` sets a flag and returns. The host waits
    for each kernel that has such a check, reads the flag, and fails the call
    with the check's message.
  }];
  let options = [
    Option<"chip", "chip", "std::string", [{"sm_75"}],
           "The oldest GPU architecture to run on">,
    Option<"hostCompute", "host-compute", "bool", "false",
           "Compile the kernels for the host, where a stand-in for the CUDA "
           "runtime launches them">
  ];
  let dependentDialects = !listconcat(loweringDialects,
      ["::mlir::affine::AffineDialect", "::mlir::gpu::GPUDialect",
       "::mlir::linalg::LinalgDialect", "::mlir::NVVM::NVVMDialect"]);
}

def LowerBuffers : Pass<"ballast-lower-buffers", "::mlir::ModuleOp"> {
  let summary = "Allocate and copy host buffers through the runtime";
  let description = [{
    Turns allocations, deallocations and dense copies of host buffers into calls
    of the runtime. The runtime can then free what a failed call leaves behind,
    and copy on all cores. A small copy is left to LLVM, and a copy with strides
    becomes a `linalg.copy`.
  }];
  let dependentDialects = !listconcat(loweringDialects,
      ["::mlir::linalg::LinalgDialect"]);
}

def LowerVectors : Pass<"ballast-lower-vectors", "::mlir::ModuleOp"> {
  let summary = "Turn vector ops into loops over their lanes";
  let description = [{
    Lowers the `vector` ops that `ballast-decompose-ops` leaves, and elementwise
    ops on vectors, once tensors have become buffers. Each op becomes loops of
    constant length on scalars, for LLVM to unroll or vectorize, so the code
    does not grow with the vectors. A chain of elementwise ops, broadcasts and
    transposes shares the loops of the op that uses it.

    A vector op rounds like its scalar form. A reduction combines its lanes in
    row-major order, and no product is fused with a sum unless the op is a
    `vector.fma`. So vectorizing a `linalg` op does not change its result.

    Vectors are kept in host memory: 32 KiB of stack for each function, and
    memory of the runtime beyond that. Buffers are reached by `memref.load` and
    `memref.store`. The CUDA pipeline makes each of those a copy of one element,
    which is right but slow. The bodies of `linalg` ops are left as they are.
  }];
  let dependentDialects = !listconcat(loweringDialects,
      ["::mlir::math::MathDialect"]);
}

def ParallelizeLoops : Pass<"ballast-parallelize-loops", "::mlir::ModuleOp"> {
  let summary = "Run large `linalg` ops on the runtime's threads";
  let description = [{
    Turns each `linalg` op on host buffers that may have 4,096 points or more
    into a call of `ballastRunTasks`, with a function that computes a range of
    the op. Contiguous loops collapse into one, so dense elementwise ops that
    differ only in shape share that function. Its innermost loop is one that
    LLVM can vectorize. Run it after `ballast-lower-buffers`.

    Results never depend on the number of threads. Elementwise ops give the
    bits of the reference lowering, and so do reductions, except for
    [long ones](performance.md#the-order-of-a-reduction), which are combined in
    blocks.

    An op is left to `convert-linalg-to-loops` if its body has a check, a call or
    a write, or if it indexes an operand by a division.
  }];
  let dependentDialects = loweringDialects;
}

def ExpandFloat8 : Pass<"ballast-expand-float8"> {
  let summary = "Compute on floats of 8 bits or fewer in a wider type";
  let description = [{
    LLVM has no floats of 8 bits or fewer. This pass rewrites each `arith` and
    `math` op on such scalars to widen its operands, compute, and round the
    result once, to nearest with ties to even. The conversions are made of
    integer ops.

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
    Upstream's lowering of `arith.truncf` rounds to nearest, whatever mode the
    op asks for. This pass rounds to nearest, compares the result with the exact
    value, and takes the neighbouring number if the mode wants that.

    It also makes a conversion from `f64` or an integer to `bf16` round once,
    where LLVM would round twice. Results of 8 bits or fewer are left to
    `ballast-expand-float8`.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::math::MathDialect"];
}

def WidenBFloat : Pass<"ballast-widen-bfloat"> {
  let summary = "Do basic arithmetic on `bf16` in `f32`, and round each result";
  let description = [{
    Puts an `arith.extf` before and an `arith.truncf` after each sum,
    difference, product, quotient, minimum, maximum and square root of `bf16`
    values. Once `arith-expand` has made integer ops of those, LLVM can
    vectorize the arithmetic, and it gives the same bits on every CPU.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect"];
}

def MoveBFloatAsBits : Pass<"ballast-move-bfloat-as-bits"> {
  let summary = "Load, store, select and carry `bf16` values as integers";
  let description = [{
    For most CPUs, LLVM holds a `bf16` as an `f32` from one block to the next,
    and converting it back loses a NaN's payload. A program may keep other data
    in those bits, through a `ballast.bitcast`. So this pass makes loads,
    stores, selects, branches and internal calls move an `i16` instead. It runs
    on the LLVM dialect.
  }];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect"];
}

def LowerCalls : Pass<"ballast-lower-calls", "::mlir::ModuleOp"> {
  let summary = "Make entries, and turn failed checks into a status";
  let description = [{
    Run it after `convert-scf-to-cf`. Each public function `NAME` gets a
    `BallastEntry` called `ballast_entry_NAME`, through which the runtime calls
    it. A `cf.assert` that fails no longer aborts the process. It records its
    message in the `BallastCall` and returns, and then each caller returns in
    turn.
  }];
  let dependentDialects = !listconcat(loweringDialects,
      ["::mlir::ub::UBDialect"]);
}

def VerifyLowered : Pass<"ballast-verify-lowered", "::mlir::ModuleOp"> {
  let summary = "Fail unless every op is of the LLVM dialect";
  let description = [{
    Upstream's conversions silently skip an op that they do not know. The host
    and CUDA pipelines end with this pass, which reports the first op that was
    left unlowered.
  }];
}

#endif // BALLAST_CONVERSION_PASSES_TD
