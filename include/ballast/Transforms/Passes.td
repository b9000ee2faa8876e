//===- Passes.td - Passes on the dialect -------------------*- tablegen -*-===//

#ifndef BALLAST_TRANSFORMS_PASSES_TD
#define BALLAST_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

def RecordParameters : Pass<"ballast-record-parameters", "::mlir::ModuleOp"> {
  let summary = "Turn captures into one parameter for each identity";
  let description = [{
    A front end emits a `ballast.capture` wherever the program touched a piece
    of state. This pass finds them all, at any depth of any function, and
    declares one `ballast.parameter` for each distinct piece. Run it before any
    other pass.

    Two captures are the same parameter if they share an id or a name, directly
    or through other captures, declared parameters or aliases. A declared
    parameter keeps its name. Otherwise the first name in byte order is chosen,
    and the other names become `aliases`. Conflicting types or values are an
    error that shows both places. Afterwards the parameters come first in the
    module, sorted by name, and each function gets its references at its entry.

    The pass also imports other spellings of state:

    - An `ml_program.global` of a ranked tensor becomes a parameter. So does a
      `dense_resource` constant, under the name of its resource.
    - An op of another dialect that has one of [Ballast's
      interfaces](interfaces.md) becomes Ballast's own access or view.
    - A use of a `ballast.view` becomes a view of its parameter. That is made of
      slices, reshapes and transposes if they suffice, and is a
      `ballast.strided` otherwise.

    ```mlir
    func.func @tied() -> (!ballast.ref<2xf32>, !ballast.ref<2xf32>) {
      %a = ballast.capture "head" {id = 1} : !ballast.ref<2xf32>
      %b = ballast.capture "embed" {id = 1} : !ballast.ref<2xf32>
      return %a, %b : !ballast.ref<2xf32>, !ballast.ref<2xf32>
    }
    ```

    becomes

    ```mlir
    ballast.parameter @embed : tensor<2xf32> attributes {aliases = ["head"]}
    func.func @tied() -> (!ballast.ref<2xf32>, !ballast.ref<2xf32>) {
      %0 = ballast.get @embed : !ballast.ref<2xf32>
      return %0, %0 : !ballast.ref<2xf32>, !ballast.ref<2xf32>
    }
    ```
  }];
  let dependentDialects = ["::ballast::BallastDialect"];
}

defvar resolutionDialects = [
  "::ballast::BallastDialect", "::mlir::arith::ArithDialect",
  "::mlir::cf::ControlFlowDialect", "::mlir::complex::ComplexDialect",
  "::mlir::bufferization::BufferizationDialect", "::mlir::linalg::LinalgDialect",
  "::mlir::scf::SCFDialect", "::mlir::tensor::TensorDialect"];

def ResolveInplace : Pass<"ballast-resolve-inplace", "::mlir::ModuleOp"> {
  let summary = "Replace references by SSA values";
  let description = [{
    Turns reads and in-place writes of references into pure SSA values. It
    follows a reference through any views, branches, loops, blocks and calls,
    even if the reference is chosen at run time. A region or a callee gains a
    result only for the state that it changes. The checks of views and writes
    become `cf.assert`.

    What remains are reads and writes of whole parameters and reference
    arguments. They are at the boundaries of functions, and around the tag ops
    and calls that use that state.

    Storage stays in memory, with a remark, if it is written in a parallel loop
    or if a reference to it reaches unknown code. [Resolution](resolution.md)
    has the details.

    ```mlir
    func.func @maybe(%c: i1, %x: tensor<2xf32>, %y: tensor<2xf32>) -> tensor<2xf32> {
      %r = ballast.var %x : tensor<2xf32>
      scf.if %c {
        ballast.inplace %r = %y : tensor<2xf32>
      }
      %now = ballast.read %r : tensor<2xf32>
      return %now : tensor<2xf32>
    }
    ```

    becomes

    ```mlir
    func.func @maybe(%arg0: i1, %arg1: tensor<2xf32>, %arg2: tensor<2xf32>) -> tensor<2xf32> {
      %0 = scf.if %arg0 -> (tensor<2xf32>) {
        scf.yield %arg2 : tensor<2xf32>
      } else {
        scf.yield %arg1 : tensor<2xf32>
      }
      return %0 : tensor<2xf32>
    }
    ```
  }];
  let dependentDialects = resolutionDialects;
}

def TagsToParameters : Pass<"ballast-tags-to-parameters", "::mlir::ModuleOp"> {
  let summary = "Make tags explicit state";
  let description = [{
    Replaces tags by ordinary parameters, for a back end that does not have
    Ballast's runtime. Run it on a recorded module, before bufferization.

    A tag `@t` becomes a flag `@t`, which says whether it holds a backup, and a
    slot `@"t/w"` for each parameter `@w` that it covers. A name that is taken
    gets a suffix such as `_1`. The attribute `ballast.tag` says what each new
    parameter stands for. [Back ends](../guides/backends.md#tags) says how a
    driver initializes them.

    Tag ops become reads and writes of these parameters, and their errors become
    `cf.assert`s in the same places. An `async` op does all its work where it
    starts. The slot of a `verify_only` tag is a 64-bit digest, which a
    `linalg.generic` computes. A sparse or quantized parameter has to be
    expanded before it can have a digest.

    Tags stay, with a remark, if the module uses an external function with a
    reference in its type, since that function can reach the store.

    ```mlir
    ballast.parameter @w : tensor<2xf32>
    ballast.tag @good
    func.func @undo() {
      ballast.restore @good
      return
    }
    ```

    becomes

    ```mlir
    ballast.parameter @w : tensor<2xf32>
    ballast.parameter @good : tensor<i1> = dense<false> attributes {
      ballast.tag = {name = "good"}, trainable = false}
    ballast.parameter @"good/w" : tensor<2xf32> = dense<0.0> attributes {
      ballast.tag = {name = "good", parameter = "w"}, trainable = false}
    func.func @undo() {
      %0 = ballast.get @good : !ballast.ref<i1>
      %1 = ballast.read %0 : tensor<i1>
      %2 = tensor.extract %1[] : tensor<i1>
      cf.assert %2, "restore of tag 'good', which holds no backup"
      %3 = ballast.get @"good/w" : !ballast.ref<2xf32>
      %4 = ballast.read %3 : tensor<2xf32>
      %5 = ballast.get @w : !ballast.ref<2xf32>
      ballast.inplace %5 = %4 : tensor<2xf32>
      return
    }
    ```
  }];
  let dependentDialects = [
    "::ballast::BallastDialect", "::mlir::arith::ArithDialect",
    "::mlir::cf::ControlFlowDialect", "::mlir::complex::ComplexDialect",
    "::mlir::linalg::LinalgDialect", "::mlir::tensor::TensorDialect"];
}

def ParametersToArguments
    : Pass<"ballast-parameters-to-arguments", "::mlir::ModuleOp"> {
  let summary = "Pass state in and out of functions as tensors";
  let description = [{
    Makes functions pure. Each parameter that a function or its callees use
    becomes a trailing argument, sorted by name and labelled `ballast.name`.
    Each one that they write also becomes a trailing result. Initial values,
    aliases and `trainable` become attributes of the arguments. Sparse and
    quantized parameters keep their types.
    [Back ends](../guides/backends.md) lists the labels.

    If the module does not call a function, that function's reference arguments
    become tensors. The final value of each that is written becomes a result
    labelled `ballast.argument`, ahead of the results for parameters.

    A parameter stays, with a remark, if a tag covers it, if an op uses its
    keys, or if a function may reach it other than by name. An external function
    with a reference in its type can do that. The `ballast.view`s of all other
    parameters are erased.

    ```mlir
    ballast.parameter @total : tensor<2xf32> = dense<0.0>
    func.func @add(%x: tensor<2xf32>) {
      %r = ballast.get @total : !ballast.ref<2xf32>
      %old = ballast.read %r : tensor<2xf32>
      %new = arith.addf %old, %x : tensor<2xf32>
      ballast.inplace %r = %new : tensor<2xf32>
      return
    }
    ```

    becomes

    ```mlir
    func.func @add(%arg0: tensor<2xf32>, %arg1: tensor<2xf32> {ballast.init = dense<0.000000e+00> : tensor<2xf32>, ballast.name = "total"}) -> (tensor<2xf32> {ballast.name = "total"}) {
      %0 = arith.addf %arg1, %arg0 : tensor<2xf32>
      return %0 : tensor<2xf32>
    }
    ```
  }];
  let dependentDialects = resolutionDialects;
}

def PrepareForBackend
    : Pass<"ballast-prepare-for-backend", "::mlir::ModuleOp"> {
  let summary = "Respell functionalized output in the ops that back ends take";
  let description = [{
    A tensor compiler such as IREE accepts only a subset of upstream MLIR. This
    pass respells the output of `ballast-functionalize` in that subset. It fails
    if a Ballast op or a reference is left. It keeps labels and `cf.assert`s.

    | What a tensor compiler may refuse | Becomes |
    |---|---|
    | Blocks, `affine` ops, `scf.execute_region` | `scf` branches and loops, as by `ballast-structure-control-flow` |
    | An `scf.index_switch` with tensor results | A tree of `scf.if` |
    | An `scf.for` that carries a tensor of dynamic shape | An `scf.while` |
    | A slice whose stride may be negative | A forward slice, and a `linalg.generic` that reverses it |
    | An update of a tensor whose old value may still be needed | An update of a copy |
    | A choice between tensors whose dynamic sizes may differ | An `scf.if` that copies in one branch, and so never becomes an `arith.select` |
    | `tensor.splat` | `linalg.fill` |
    | `tensor.insert` | A `tensor.insert_slice` of one element |
    | Tensors of `index`, in signatures too | Tensors of `i64`, unless an op such as `arith.addi` or `linalg.map` computes on a whole one |

    A back end may overwrite an argument that has no later use, and may return
    equal results in one buffer. To keep pieces of state from sharing a buffer,
    a public function that takes state returns all of it, and returns a copy of
    each tensor result. No copy is needed if the result is its own argument, or
    a partial update of an argument that is not a tag's.

    Each written argument is labelled `ballast.result`, with the number of the
    result that replaces it. Where that result can safely be computed in the
    argument's buffer, the argument also gets `iree.abi.consume` or
    `iree.abi.output`, and loops are respelled so that IREE does not copy it.
    [Back ends](../guides/backends.md#buffers) says what a driver may then rely
    on.

    ```mlir
    func.func @ones(%one: f32) -> tensor<4xf32> {
      %0 = tensor.splat %one : tensor<4xf32>
      return %0 : tensor<4xf32>
    }
    ```

    becomes

    ```mlir
    func.func @ones(%arg0: f32) -> tensor<4xf32> {
      %0 = tensor.empty() : tensor<4xf32>
      %1 = linalg.fill ins(%arg0 : f32) outs(%0 : tensor<4xf32>) -> tensor<4xf32>
      return %1 : tensor<4xf32>
    }
    ```
  }];
  let dependentDialects = resolutionDialects;
}

def DecomposeOps : Pass<"ballast-decompose-ops", "::mlir::ModuleOp"> {
  let summary = "Spell out gathers, scatters, packing and compound vector ops";
  let description = [{
    Rewrites ops into simpler ones that the later passes check, update in place
    and lower. Run it before `ballast-insert-checks`.

    | Op | Becomes |
    |---|---|
    | `tensor.gather`, `linalg.pack`, `linalg.unpack` | A `linalg.generic` that extracts each element |
    | `tensor.scatter` | A loop that inserts each slice. If an index repeats, the last slice stays. |
    | `vector.load`, `store`, `maskedload`, `maskedstore` | `vector.transfer_read` or `transfer_write` |
    | `vector.expandload`, `compressstore` | `vector.gather` or `scatter` |
    | `vector.reduction`, `contract`, `outerproduct` | Elementwise ops and `vector.multi_reduction` |
    | `vector.mask` | A mask operand, or an `arith.select` |

    ```mlir
    func.func @add(%v: vector<4xi32>, %m: vector<4xi1>, %x: i32) -> i32 {
      %sum = vector.mask %m { vector.reduction <add>, %v, %x : vector<4xi32> into i32 } : vector<4xi1> -> i32
      return %sum : i32
    }
    ```

    becomes

    ```mlir
    func.func @add(%v: vector<4xi32>, %m: vector<4xi1>, %x: i32) -> i32 {
      %zeros = arith.constant dense<0> : vector<4xi32>
      %enabled = arith.select %m, %v, %zeros : vector<4xi1>, vector<4xi32>
      %sum = vector.multi_reduction <add>, %enabled, %x [0] : vector<4xi32> to i32
      return %sum : i32
    }
    ```
  }];
  let dependentDialects = !listconcat(resolutionDialects,
      ["::mlir::memref::MemRefDialect", "::mlir::vector::VectorDialect"]);
}

def InsertChecks : Pass<"ballast-insert-checks", "::mlir::ModuleOp"> {
  let summary = "Make errors of what upstream's ops leave undefined";
  let description = [{
    Upstream leaves the result of some ops undefined for bad operands. This pass
    puts a `cf.assert` before each op that may meet one of these:

    - an index or a slice that is out of a tensor's bounds;
    - an enabled lane of a `vector.transfer_read`, `transfer_write`, `gather` or
      `scatter` that is out of bounds, unless the op pads or skips that lane;
    - dynamic sizes that disagree, among the operands of an op or with its type;
    - a negative size or padding;
    - an integer division, remainder or negative power by zero.

    Dividing the least integer by -1 is made to give that integer, with a
    remainder of 0.

    A check is left out if constants and the bounds of loops show that it cannot
    fail. In a `linalg` op, or an `scf.for` with no side effects, some checks
    are made once before the loop: those of a divisor or an index that does not
    change, and of an index that moves in steps of one. Of the accesses of a
    `memref`, only those of vectors are checked.

    ```mlir
    func.func @pick(%t: tensor<4xf32>, %i: index) -> f32 {
      %x = tensor.extract %t[%i] : tensor<4xf32>
      return %x : f32
    }
    ```

    becomes

    ```mlir
    func.func @pick(%t: tensor<4xf32>, %i: index) -> f32 {
      %c4 = arith.constant 4 : index
      %inside = arith.cmpi ult, %i, %c4 : index
      cf.assert %inside, "index is out of bounds in dimension 0 of tensor<4xf32>"
      %x = tensor.extract %t[%i] : tensor<4xf32>
      return %x : f32
    }
    ```
  }];
  let dependentDialects = !listconcat(resolutionDialects,
      ["::mlir::memref::MemRefDialect", "::mlir::vector::VectorDialect"]);
}

def StructureControlFlow
    : Pass<"ballast-structure-control-flow", "::mlir::ModuleOp"> {
  let summary = "Reduce control flow to what bufferization takes";
  let description = [{
    Upstream's bufferization and deallocation refuse loops of plain blocks, and
    regions with several exits. This pass rewrites `cf` branches and `affine`
    ops as `scf` ops, and inlines `scf.execute_region`. It also renumbers the
    cases of a switch from 0, since upstream's lowering compares only 32 bits of
    the key. The host and CUDA pipelines include the pass.

    A region of more than `max-blocks` blocks is cut into pieces that follow
    each other, so time is linear and early exits do not nest any deeper than
    that.

    ```mlir
    func.func @magnitude(%negative: i1, %x: f32) -> f32 {
      cf.cond_br %negative, ^flip, ^end(%x : f32)
    ^flip:
      %y = arith.negf %x : f32
      cf.br ^end(%y : f32)
    ^end(%result: f32):
      return %result : f32
    }
    ```

    becomes

    ```mlir
    func.func @magnitude(%negative: i1, %x: f32) -> f32 {
      %unused = arith.constant 0 : i32
      %result = scf.if %negative -> (f32) {
        %y = arith.negf %x : f32
        scf.yield %y : f32
      } else {
        scf.yield %x : f32
      }
      return %result : f32
    }
    ```
  }];
  let options = [
    Option<"maxBlocks", "max-blocks", "unsigned", "16",
           "How many blocks are lifted together">
  ];
  let dependentDialects = !listconcat(resolutionDialects,
      ["::mlir::ub::UBDialect"]);
}

def ExpandCompounds : Pass<"ballast-expand-compounds", "::mlir::ModuleOp"> {
  let summary = "Replace sparse and quantized tensors by their dense parts";
  let description = [{
    A *compound* is a sparse or quantized tensor. This pass replaces each
    compound parameter by dense parameters `NAME.PART`, in PyTorch's layouts, so
    that later passes see only dense tensors. Run it on a recorded module.

    Aliases and tags are updated to name the parts. References and values are
    split into their parts too, also where they pass through calls, `scf` and
    `cf`. An op that computes on sparse tensors moves into a function that
    assembles them from their parts, which `ballast-sparsify` then compiles.
    `quant` casts become arithmetic that rounds as PyTorch does.

    [Compounds](resolution.md#sparse-and-quantized-tensors) lists the
    supported types and ops. Any other is an error.

    ```mlir
    ballast.parameter @q : tensor<4x!quant.uniform<u8:f32, 0.5:3>>
    ballast.tag @t covers [@q]
    ```

    becomes

    ```mlir
    ballast.parameter @q.int_repr : tensor<4xui8> attributes {
      compound = {name = "q", layout = "quantized", shape = array<i64: 4>, axis = -1, coalesced = true}}
    ballast.parameter @q.scales : tensor<f64> = dense<0.5> attributes {trainable = false,
      compound = {name = "q", layout = "quantized", shape = array<i64: 4>, axis = -1, coalesced = true}}
    ballast.parameter @q.zero_points : tensor<i64> = dense<3> attributes {trainable = false,
      compound = {name = "q", layout = "quantized", shape = array<i64: 4>, axis = -1, coalesced = true}}
    ballast.tag @t covers [@q.int_repr, @q.scales, @q.zero_points]
    ```
  }];
  let dependentDialects = !listconcat(resolutionDialects,
      ["::mlir::func::FuncDialect", "::mlir::math::MathDialect",
       "::mlir::memref::MemRefDialect"]);
}

def PlanBackups : Pass<"ballast-plan-backups", "::mlir::ModuleOp"> {
  let summary = "Remove, narrow and move tag ops";
  let description = [{
    Makes backups and restores copy less, and lets them overlap with compute.
    Run it on a recorded module, before bufferization. The host and CUDA
    pipelines include it, and the reference lowering does not. Remarks report
    each change, and the reason for each backup and restore that stays.

    | Change | When |
    |---|---|
    | A backup or restore is removed. | The tag and its parameters are equal already. |
    | A restore skips a parameter. | On every path, a whole write or another restore comes before any read, backup or the end of the call. |
    | A restore is removed. | It skips every parameter, and earlier ops of its function have shown that the tag and the parameters have values. |
    | A restore moves before its loop. | Nothing else in the loop changes the tag or the parameters that it restores. No earlier op in the loop may fail a check, is a tag op, or uses those parameters. |
    | A backup, copy or drop moves before its loop. | Nothing else in the loop changes what the op reads or sets, and only scalar arithmetic that cannot fail comes before it. |
    | A restore becomes `async`. | A `linalg` or elementwise op on tensors can run before its `ballast.await`. |
    | A backup becomes `async`. | `overlap-backups` is set, and such an op follows the backup. A backup never starts earlier than it was written. |

    An op that is moved out of an `scf.for` runs only if the loop runs at least
    once. An `async` op and its await stay in their block, with no tag op
    between them. The op is not moved above a check that may fail, and neither
    is put where it would make bufferization copy a tensor.

    After any error, including a lack of memory and a failed device, tags
    reflect exactly the tag ops that came before the error. Parameters that the
    call could write are unspecified. `overlap-backups` keeps that promise on
    the host, where an error waits for the copy to finish. It does not on CUDA,
    where a kernel that destroys the context also aborts the copy.

    The pass follows `scf` and `affine` branches and loops, blocks and direct
    calls. It has these limits:

    - A write is whole if it goes through the parameter's reference or a
      `reshape`, `transpose` or `bitcast` of it, also as an argument of a callee.
      Slices that add up to the whole do not count.
    - An external, indirect or recursive call, and an op of unknown effects, may
      read and change everything. A back edge between blocks may read everything.
    - Tag ops in parallel loops and unknown region ops stay as they are. So does
      the restore of a `verify_only` tag, except that it may leave a loop.
    - A module that has an `async` op, or is bufferized, is left alone.

    ```mlir
    ballast.parameter @cache : tensor<4xf32>
    ballast.parameter @w : tensor<4xf32>
    ballast.tag @ref
    func.func @switch(%x: tensor<4xf32>) -> tensor<4xf32> {
      %cache = ballast.get @cache : !ballast.ref<4xf32>
      %y = math.exp %x : tensor<4xf32>
      ballast.restore @ref
      ballast.inplace %cache = %x : tensor<4xf32>
      return %y : tensor<4xf32>
    }
    ```

    becomes

    ```mlir
    ballast.parameter @cache : tensor<4xf32>
    ballast.parameter @w : tensor<4xf32>
    ballast.tag @ref
    func.func @switch(%arg0: tensor<4xf32>) -> tensor<4xf32> {
      ballast.restore async @ref skipping [@cache]
      %0 = ballast.get @cache : !ballast.ref<4xf32>
      %1 = math.exp %arg0 : tensor<4xf32>
      ballast.await restore @ref
      ballast.inplace %0 = %arg0 : tensor<4xf32>
      return %1 : tensor<4xf32>
    }
    ```
  }];
  let options = [
    Option<"overlapBackups", "overlap-backups", "bool", "false",
           "Let backups run beside the compute that follows them">
  ];
  let dependentDialects = ["::ballast::BallastDialect",
                           "::mlir::arith::ArithDialect",
                           "::mlir::scf::SCFDialect"];
}

def RollRepeats : Pass<"ballast-roll-repeats", "::mlir::ModuleOp"> {
  let summary = "Make equal updates of many parameters one loop";
  let description = [{
    Finds updates that are independent of each other and differ only in the
    parameters that they name, and replaces each run of them by a loop with a
    `ballast.pick`. They may be interleaved with each other and with other ops,
    but not with a tag op, a call or a check. The rest of the compiler then
    sees each shape once. The host and CUDA pipelines include the pass, and the
    reference lowering does not.

    An update may also give one number to a sum, as for a global norm. The sum
    becomes a loop too, and keeps its order. Results do not change. An error in
    a loop names its parameter, and the location of the first update.

    ```mlir
    ballast.parameter @a : tensor<4xf32>
    ballast.parameter @b : tensor<4xf32>
    func.func @reset(%x: tensor<4xf32>) {
      %a = ballast.get @a : !ballast.ref<4xf32>
      %b = ballast.get @b : !ballast.ref<4xf32>
      ballast.inplace %a = %x : tensor<4xf32>
      ballast.inplace %b = %x : tensor<4xf32>
      return
    }
    ```

    becomes, with `min-run=2`,

    ```mlir
    ballast.parameter @a : tensor<4xf32>
    ballast.parameter @b : tensor<4xf32>
    func.func @reset(%x: tensor<4xf32>) {
      %c0 = arith.constant 0 : index
      %c2 = arith.constant 2 : index
      %c1 = arith.constant 1 : index
      scf.for %i = %c0 to %c2 step %c1 {
        %w = ballast.pick %i [[@a, @b]] : !ballast.ref<4xf32>
        ballast.inplace %w = %x : tensor<4xf32>
      }
      return
    }
    ```
  }];
  let options = [
    Option<"minRun", "min-run", "unsigned", "8",
           "How many equal updates it takes to make a loop">
  ];
  let dependentDialects = resolutionDialects;
}

def PackParameters : Pass<"ballast-pack-parameters", "::mlir::ModuleOp"> {
  let summary = "Lay parameters out in buckets, so that their copies merge";
  let description = [{
    Groups parameters that tend to be backed up and restored together into a
    `ballast.bucket`. The store allocates a bucket as one block of memory, so
    one copy can move all of it. Names, types and accesses do not change. The
    host and CUDA pipelines include the pass, and the reference lowering does
    not.

    Parameters share a bucket if they have the same element type, the same tags
    hold their data, and the module writes either all of them or none. A bucket
    keeps the module's order and holds at most `max-bytes`. Each member starts
    at a multiple of 64 bytes.

    A parameter of dynamic shape, or of more than `max-bytes`, is left out with
    a remark. A parameter that would be alone gets no bucket. Existing buckets
    stay, so a second run changes nothing. Buckets affect only memory that the
    store has yet to allocate: a parameter that the store has already, or that
    is bound to the embedder's memory, stays where it is.

    ```mlir
    ballast.parameter @a : tensor<4xf32>
    ballast.parameter @step : tensor<i64>
    ballast.parameter @w : tensor<4x4xf32>
    ```

    becomes

    ```mlir
    ballast.parameter @a : tensor<4xf32>
    ballast.parameter @step : tensor<i64>
    ballast.parameter @w : tensor<4x4xf32>
    ballast.bucket [@a, @w]
    ```
  }];
  let options = [
    Option<"maxBytes", "max-bytes", "int64_t", "64 << 20",
           "The most bytes in one bucket; 64 MiB by default">
  ];
  let dependentDialects = ["::ballast::BallastDialect"];
}

defvar bufferDialects = !listconcat(resolutionDialects,
    ["::mlir::affine::AffineDialect", "::mlir::memref::MemRefDialect"]);

def PrepareTensors
    : Pass<"ballast-prepare-tensors", "::mlir::ModuleOp"> {
  let summary = "Respell the ops that bufferization cannot take";
  let description = [{
    The first pass of [`ballast-bufferize`](../guides/in-place.md#the-passes). Run
    it on a recorded module. It refuses sparse and quantized tensors, and
    rewrites these:

    | Op | Becomes |
    |---|---|
    | Blocks, `affine` ops and `scf.execute_region` that carry tensors | `scf` branches and loops, as by `ballast-structure-control-flow` |
    | An `arith` or `math` op on tensors | A `linalg.generic` |
    | A vector transfer in a `vector.mask` | That transfer with a mask operand |
    | `tensor.gather`, `tensor.scatter`, `linalg.pack`, `linalg.unpack` | Simpler ops, as by `ballast-decompose-ops` |
    | `linalg.softmax` | Its reductions and elementwise ops |
    | A splat constant of more than 65,536 elements | A `linalg.fill` |
    | A slice whose stride may be negative | A forward slice, and a `linalg.generic` that reverses it |
  }];
  let dependentDialects = resolutionDialects;
}

def RecoverSwaps
    : Pass<"ballast-recover-swaps", "::mlir::ModuleOp"> {
  let summary = "Make a swap of two writes that exchange parameters";
  let description = [{
    Resolution turns a `ballast.swap` into two reads and two writes, which would
    copy. This pass finds such writes again, also behind an `arith.select`.

    ```mlir
    ballast.parameter @a : tensor<2xf32>
    ballast.parameter @b : tensor<2xf32>
    func.func @exchange() {
      %a = ballast.get @a : !ballast.ref<2xf32>
      %b = ballast.get @b : !ballast.ref<2xf32>
      %x = ballast.read %a : tensor<2xf32>
      %y = ballast.read %b : tensor<2xf32>
      ballast.inplace %a = %y : tensor<2xf32>
      ballast.inplace %b = %x : tensor<2xf32>
      return
    }
    ```

    becomes

    ```mlir
    ballast.parameter @a : tensor<2xf32>
    ballast.parameter @b : tensor<2xf32>
    func.func @exchange() {
      %a = ballast.get @a : !ballast.ref<2xf32>
      %b = ballast.get @b : !ballast.ref<2xf32>
      %x = ballast.read %a : tensor<2xf32>
      %y = ballast.read %b : tensor<2xf32>
      ballast.swap %a, %b : tensor<2xf32>
      return
    }
    ```
  }];
  let dependentDialects = ["::ballast::BallastDialect", "::mlir::scf::SCFDialect"];
}

def FuseUpdates
    : Pass<"ballast-fuse-updates", "::mlir::ModuleOp"> {
  let summary = "Make one op of each chain of elementwise ops";
  let description = [{
    Fuses each chain of elementwise `linalg` ops into one op, so that an
    optimizer's step or an activation needs no temporary. Rounding does not
    change. If the chain leads to a write, it then moves the op down to that
    write, and other elementwise readers of the old value above it.
  }];
  let dependentDialects = resolutionDialects;
}

def ChooseDestinations
    : Pass<"ballast-choose-destinations", "::mlir::ModuleOp"> {
  let summary = "Compute each value in the buffer that it is going to";
  let description = [{
    An op that overwrites its destination gives the same result with any other.
    This pass makes a loop's argument the destination of what the loop yields,
    and a slice the destination of what is inserted there. It also gives each
    write or update of a splat a `linalg.fill` of its own.

    ```mlir
    func.func @set(%x: f32, %t: tensor<8xf32>) -> tensor<8xf32> {
      %empty = tensor.empty() : tensor<2xf32>
      %new = linalg.fill ins(%x : f32) outs(%empty : tensor<2xf32>) -> tensor<2xf32>
      %u = tensor.insert_slice %new into %t[4] [2] [1] : tensor<2xf32> into tensor<8xf32>
      return %u : tensor<8xf32>
    }
    ```

    becomes

    ```mlir
    func.func @set(%x: f32, %t: tensor<8xf32>) -> tensor<8xf32> {
      %unused = tensor.empty() : tensor<2xf32>
      %slice = tensor.extract_slice %t[4] [2] [1] : tensor<8xf32> to tensor<2xf32>
      %new = linalg.fill ins(%x : f32) outs(%slice : tensor<2xf32>) -> tensor<2xf32>
      %u = tensor.insert_slice %new into %t[4] [2] [1] : tensor<2xf32> into tensor<8xf32>
      return %u : tensor<8xf32>
    }
    ```
  }];
  let dependentDialects = resolutionDialects;
}

def PlaceTensors
    : Pass<"ballast-place-tensors", "::mlir::ModuleOp"> {
  let summary = "Lend the buffers of references, and decide what is in place";
  let description = [{
    Makes each read a tensor in the buffer of its view, and lends the buffer of
    each write to the ops that compute its value. It then inserts a
    `bufferization.alloc_tensor` wherever a write would destroy a tensor that is
    still needed, or a buffer must not be written. Public functions do not write
    their tensor arguments. The time is close to linear.

    Afterwards every op may write the buffer of its destination. Other passes on
    tensors do not know that, so `ballast-tensors-to-buffers` has to come next.

    ```mlir
    ballast.parameter @w : tensor<4xf32> = dense<0.0>
    func.func @clear(%zero: f32) {
      %r = ballast.get @w : !ballast.ref<4xf32>
      %old = ballast.read %r : tensor<4xf32>
      %new = linalg.fill ins(%zero : f32) outs(%old : tensor<4xf32>) -> tensor<4xf32>
      ballast.inplace %r = %new : tensor<4xf32>
      return
    }
    ```

    becomes

    ```mlir
    ballast.parameter @w : tensor<4xf32> = dense<0.0>
    func.func @clear(%zero: f32) {
      %r = ballast.get @w : !ballast.ref<4xf32>
      %b = ballast.buffer %r : !ballast.ref<4xf32>
      ballast.require %r : !ballast.ref<4xf32>
      %unused = bufferization.to_tensor %b restrict : memref<4xf32> to tensor<4xf32>
      ballast.mark_written %b of %r : memref<4xf32> of !ballast.ref<4xf32>
      %old = bufferization.to_tensor %b restrict writable : memref<4xf32> to tensor<4xf32>
      %new = linalg.fill ins(%zero : f32) outs(%old : tensor<4xf32>) -> tensor<4xf32>
      bufferization.materialize_in_destination %new in writable %b
          : (tensor<4xf32>, memref<4xf32>) -> ()
      return
    }
    ```
  }];
  let dependentDialects = bufferDialects;
}

def CopyAtEveryWrite
    : Pass<"ballast-copy-at-every-write", "::mlir::ModuleOp"> {
  let summary = "Give every access and every write a buffer of its own";
  let description = [{
    Takes the place of `ballast-place-tensors` in the reference lowering. It
    analyses nothing, so no buffer changes once it holds a tensor.

    ```mlir
    func.func @set(%x: f32, %t: tensor<f32>) -> tensor<f32> {
      %u = tensor.insert %x into %t[] : tensor<f32>
      return %u : tensor<f32>
    }
    ```

    becomes

    ```mlir
    func.func @set(%x: f32, %t: tensor<f32>) -> tensor<f32> {
      %copy = bufferization.alloc_tensor() copy(%t) : tensor<f32>
      %u = tensor.insert %x into %copy[] : tensor<f32>
      return %u : tensor<f32>
    }
    ```
  }];
  let dependentDialects = bufferDialects;
}

def TensorsToBuffers
    : Pass<"ballast-tensors-to-buffers", "::mlir::ModuleOp"> {
  let summary = "Rewrite each op to work in the buffers of its operands";
  let description = [{
    Run it straight after `ballast-place-tensors` or
    `ballast-copy-at-every-write`, since it decides nothing. It rewrites `scf`
    branches and loops itself, in linear time, and all other ops through
    upstream's `BufferizableOpInterface`. Functions take and return dense
    buffers. It frees nothing; follow it with `ballast-deallocate`.

    ```mlir
    func.func @pick(%c: i1, %a: tensor<f32>, %b: tensor<f32>) -> f32 {
      %t = scf.if %c -> tensor<f32> {
        scf.yield %a : tensor<f32>
      } else {
        scf.yield %b : tensor<f32>
      }
      %x = tensor.extract %t[] : tensor<f32>
      return %x : f32
    }
    ```

    becomes

    ```mlir
    func.func @pick(%c: i1, %a: memref<f32>, %b: memref<f32>) -> f32 {
      %t = scf.if %c -> memref<f32> {
        scf.yield %a : memref<f32>
      } else {
        scf.yield %b : memref<f32>
      }
      %x = memref.load %t[] : memref<f32>
      return %x : f32
    }
    ```
  }];
  let dependentDialects = bufferDialects;
}

def DropReturnedArguments
    : Pass<"ballast-drop-returned-arguments", "::mlir::ModuleOp"> {
  let summary = "Remove the results of private functions that are their arguments";
  let description = [{
    A function that has updated an argument in place returns that same buffer,
    which deallocation would copy. This pass removes such results, unless the
    module takes the address of a function.
  }];
  let dependentDialects = ["::mlir::memref::MemRefDialect"];
}

def ExplainCopies
    : Pass<"ballast-explain-copies", "::mlir::ModuleOp"> {
  let summary = "Remark on every copy, and refuse those of state that must stay in place";
  let description = [{
    Changes nothing. Each copy of a bufferized module gets a remark with its
    reason, or an error if `ballast.in_place` or the option `in-place` forbids
    it. [Staying in place](../guides/in-place.md) has the rules. The copies are
    those that `ballast-count-copies` counts, and swaps of views.
  }];
  let options = [
    Option<"inPlace", "in-place", "bool", "false",
           "Treat all parameters and reference arguments as having "
           "`ballast.in_place`">
  ];
}

def Partition : Pass<"ballast-partition", "::mlir::ModuleOp"> {
  let summary = "Make the program of one rank";
  let description = [{
    Turns a program on whole tensors into the program of one rank. Each
    parameter with a `#ballast.sharding` shrinks to this rank's share.

    Shardings flow from those parameters, and from `shard.shard` ops, through
    views, compute, control flow and calls. Where an op needs a value with
    another sharding, the ranks exchange it, and a remark says so. Public
    functions still take and return whole values. With one rank, the pass only
    removes grids and shardings. [Ranks](../guides/ranks.md) has the rules.

    ```mlir
    shard.grid @line(shape = ?)
    ballast.parameter @w : tensor<5xf32>
        attributes {sharding = #ballast.sharding<@line, [split(0)]>}
    func.func @squares() -> tensor<5xf32> {
      %r = ballast.get @w : !ballast.ref<5xf32>
      %w = ballast.read %r : tensor<5xf32>
      %squares = arith.mulf %w, %w : tensor<5xf32>
      return %squares : tensor<5xf32>
    }
    ```

    becomes, with `ranks=2 rank=1`,

    ```mlir
    module attributes {ballast.rank = 1, ballast.ranks = 2} {
      shard.grid @line(shape = 2)
      ballast.parameter @w : tensor<2xf32> attributes {
          ballast.whole = array<i64: 5>,
          sharding = #ballast.sharding<@line, [split(0)]>}
      func.func @squares() -> tensor<5xf32> {
        %r = ballast.get @w : !ballast.ref<2xf32>
        %w = ballast.read %r : tensor<2xf32>
        %squares = arith.mulf %w, %w : tensor<2xf32>
        %all = ballast.redistribute %squares
            from #ballast.sharding<@line, [split(0)]>
            of 5 : tensor<2xf32> -> tensor<5xf32>
        return %all : tensor<5xf32>
      }
    }
    ```
  }];
  let options = [
    Option<"ranks", "ranks", "int64_t", "1", "How many ranks there are">,
    Option<"rank", "rank", "int64_t", "0", "The one to make the program of">,
    ListOption<"grids", "grids", "std::string",
               "Shapes for grids, each as 2x2 or NAME=2x2">
  ];
  let dependentDialects = resolutionDialects;
}

#endif // BALLAST_TRANSFORMS_PASSES_TD
