//===- Passes.td - Passes on the dialect -------------------*- tablegen -*-===//

#ifndef BALLAST_TRANSFORMS_PASSES_TD
#define BALLAST_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

def RecordParameters : Pass<"ballast-record-parameters", "::mlir::ModuleOp"> {
  let summary = "Turn captures into one parameter for each identity";
  let description = [{
    Finds the captures at any depth of any function. Identity is transitive over
    ids, names, declared parameters and their aliases. The declared name is the
    canonical one, and otherwise the least in byte order; tied names become
    `aliases`. Parameters end up first in the module, sorted by name, and each
    function gets its references at its entry. Conflicting types or values are
    an error that shows both places.

    An `ml_program.global` of a ranked tensor becomes a parameter too, as does a
    `dense_resource` constant, under the name of its resource. Ops of other
    dialects that have one of [Ballast's interfaces](interfaces.md) become
    Ballast's own accesses and views.

    A use of a `ballast.view` becomes one of its parameter, with slices, reshapes
    and transposes where they suffice, and else with a `ballast.strided`.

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
    Resolves updates through any views, branches, loops, blocks and calls, with
    references that are chosen or carried at run time. Only the state that a
    region or a callee changes becomes its result. What remains is whole reads
    and writes of parameters and reference arguments, at function boundaries and
    around the tag ops and calls that touch them. Checks become `cf.assert`.

    Storage that is written in a parallel loop, or whose references reach
    unknown code, stays in memory with a remark.
    [Resolution](../resolution.md) has the details.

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
    Runs on a recorded module, before bufferization. A tag `@t` becomes a flag
    `@t`, which says whether it holds a backup, and a slot `@"t/w"` for each
    parameter `@w` that it covers. A name that is taken gets a suffix such as
    `_1`. The attribute `ballast.tag` says what each stands for.

    Tag ops become reads and writes of these parameters, and their errors become
    `cf.assert`s in the same places. An `async` op is complete where it starts.
    The slot of a `verify_only` tag is a 64-bit digest, which a `linalg.generic`
    computes; a sparse or quantized parameter has to be expanded for that.
    Tags stay, with a remark, if the module uses an external function with a
    reference in its type, since that can reach the store.
    [Back ends](../backends.md#tags) says how a driver starts this state.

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
    The parameters that a function or its callees touch become trailing
    arguments, sorted by name and labelled `ballast.name`. Those written become
    trailing results too. Initial values, aliases and `trainable` stay, as
    argument attributes. A reference argument of a function that the module does
    not call becomes a tensor; if it is written, its final value is a result
    labelled `ballast.argument`, ahead of the parameters.

    A parameter stays, with a remark, if a tag covers it, if an op uses its keys,
    or if functions may reach it other than by name, as an external one with a
    reference in its type can. The `ballast.view`s of the others go.
    Sparse and quantized parameters keep their types.
    [Back ends](../backends.md) lists the labels.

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
    Runs after `ballast-functionalize`, and is an error if a Ballast op or a
    reference is left. Labels and `cf.assert`s stay.

    | What a tensor compiler may refuse | Becomes |
    |---|---|
    | Blocks, `affine` ops, `scf.execute_region` | `scf` branches and loops, as by `ballast-structure-control-flow` |
    | An `scf.index_switch` with tensor results | A tree of `scf.if` |
    | A slice whose stride may be negative | A forward slice, and a `linalg.generic` that reverses it |
    | An update of a tensor whose old value may still be needed | An update of a copy |
    | A choice between tensors whose dynamic sizes may differ | An `scf.if` that copies in one branch, and so never becomes an `arith.select` |
    | `tensor.splat` | `linalg.fill` |
    | `tensor.insert` | A `tensor.insert_slice` of one element |
    | Tensors of `index`, in signatures too | Tensors of `i64`, unless an op such as `arith.addi` or `linalg.map` computes on a whole one |

    A back end may overwrite an argument that has no later use, and may return
    equal results in one buffer. So a public function that takes state returns all
    of it, and copies each tensor result unless that is its own argument or, but
    for a tag, an update of parts of it. [Back ends](../backends.md#buffers) says
    what a driver may then rely on.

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

def InsertChecks : Pass<"ballast-insert-checks", "::mlir::ModuleOp"> {
  let summary = "Make errors of what upstream's ops leave undefined";
  let description = [{
    Puts a `cf.assert` before each op that may meet one of these:

    - an index or a slice that is out of a tensor's bounds;
    - dynamic sizes that disagree, among the operands of an op or with its type;
    - a negative size or padding;
    - an integer division, remainder or negative power by zero.

    The least integer divided by -1 becomes itself, with a remainder of 0.

    No check is built where constants and the bounds of loops rule a failure out.
    In a `linalg` op or an `scf.for` with no side effect, a divisor or index that
    stays the same, or an index that moves in steps of one, is checked once,
    before the loop. Accesses of a `memref` are not checked.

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
      ["::mlir::memref::MemRefDialect"]);
}

def StructureControlFlow
    : Pass<"ballast-structure-control-flow", "::mlir::ModuleOp"> {
  let summary = "Reduce control flow to what bufferization takes";
  let description = [{
    Upstream bufferization and deallocation refuse loops of plain blocks and
    regions with several exits. This pass rewrites `cf` graphs and `affine` ops
    with `scf`, and inlines `scf.execute_region`. It numbers the cases of a
    switch, since upstream's lowering looks at only 32 bits of the key. The host
    and CUDA pipelines run it after recording.
  }];
  let dependentDialects = !listconcat(resolutionDialects,
      ["::mlir::ub::UBDialect"]);
}

def ExpandCompounds : Pass<"ballast-expand-compounds", "::mlir::ModuleOp"> {
  let summary = "Replace sparse and quantized tensors by their dense parts";
  let description = [{
    Runs on a recorded module. Each such parameter becomes the parameters
    `NAME.PART`, in PyTorch's layouts, and its aliases and tags follow. So do
    references and values, through calls, `scf` and `cf`. An op that computes on
    sparse tensors moves into a function for `ballast-sparsify`, which assembles
    them from the parts. `quant` casts become arithmetic that rounds as PyTorch
    does. [Compounds](../resolution.md#sparse-and-quantized-tensors) lists the
    types and ops; any other is an error.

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
    Runs on a recorded module, before bufferization. The host and CUDA pipelines
    include it, and the reference lowering does not. A remark gives each
    decision, and the reason for each backup and restore that stays.

    | Change | When |
    |---|---|
    | A backup or restore goes. | The tag and its parameters are equal already. |
    | A restore skips a parameter. | On every path, a whole write or another restore comes before any read, backup or the end of the call. |
    | A restore goes. | It skips everything, and earlier ops of its function have shown that the tag and the parameters have values. |
    | A restore moves before its loop. | Nothing else in the loop changes what it reads or sets, and no op ahead of it has a check that may fail, is a tag op or uses what it sets. |
    | A backup, copy or drop moves before its loop. | The same, and only scalar arithmetic that cannot fail is ahead of it. |
    | A restore becomes `async`. | A `linalg` or elementwise op on tensors can run before its `ballast.await`. |
    | With `overlap-backups`, so does a backup. | Such an op follows it. A backup never starts early. |

    An op that leaves an `scf.for` runs only if the loop has a trip. An `async`
    op and its await stay in their block, with no tag op between them. It does
    not start above a check that may fail, and neither goes where it would make
    bufferization copy a tensor.

    After any error, a lack of memory and a failed device included, tags reflect
    exactly the tag ops that came before it, and parameters that the call could
    write are unspecified. `overlap-backups` keeps that promise on the host, where
    an error waits for the copy. On CUDA, a kernel that ends the context also ends
    the copy beside it.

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

def PackParameters : Pass<"ballast-pack-parameters", "::mlir::ModuleOp"> {
  let summary = "Lay parameters out in buckets, so that their copies merge";
  let description = [{
    Parameters share a `ballast.bucket` if they have the same element type, the
    same tags hold their data, and the module writes all of them or none. They
    then tend to move together, in one copy. A bucket keeps the module's order
    and holds at most `max-bytes`, with each member at a multiple of 64 bytes.
    Names, types and accesses do not change. The host and CUDA pipelines include
    the pass, and the reference lowering does not.

    A parameter of dynamic shape or of more than `max-bytes` is left out, with a
    remark. One that would be alone gets no bucket. Existing buckets stay, so a
    second run changes nothing. Buckets affect only memory that the store
    allocates: a parameter that it has already, or that is bound to the
    embedder's memory, stays where it is.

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

def Bufferize : Pass<"ballast-bufferize", "::mlir::ModuleOp"> {
  let summary = "Bufferize in place on the parameters' own storage";
  let description = [{
    Records, fuses elementwise updates, lends a view's buffer to each access of
    it, and decides which writes stay in place. Upstream's
    `BufferizableOpInterface` then rewrites each op. A value that has to outlive a
    change of its storage is [copied](../resolution.md#what-bufferization-copies),
    with a remark. Functions take and return dense buffers, and public ones do
    not write their tensor arguments. If tensors cross blocks or `affine` ops,
    it runs `ballast-structure-control-flow` first. Nothing is deallocated yet.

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
    ballast.parameter @w : tensor<4xf32> = dense<0.000000e+00>
    func.func @clear(%arg0: f32) {
      %0 = ballast.get @w : !ballast.ref<4xf32>
      %1 = ballast.buffer %0 : !ballast.ref<4xf32>
      ballast.require %0 : !ballast.ref<4xf32>
      ballast.mark_written %1 of %0 : memref<4xf32> of !ballast.ref<4xf32>
      linalg.fill ins(%arg0 : f32) outs(%1 : memref<4xf32>)
      return
    }
    ```
  }];
  let options = [
    Option<"lend", "lend", "bool", "true",
           "Lend buffers; if false, every access and every write copies">
  ];
  let dependentDialects = !listconcat(resolutionDialects,
      ["::mlir::affine::AffineDialect",
       "::mlir::memref::MemRefDialect"]);
}

def Partition : Pass<"ballast-partition", "::mlir::ModuleOp"> {
  let summary = "Make the program of one rank";
  let description = [{
    Each parameter with a `#ballast.sharding` becomes this rank's part. Shardings
    flow from those, and from `shard.shard` ops, through views, compute, control
    flow and calls. Where an op needs a value to lie otherwise, ranks exchange
    it, with a remark. Public functions still take and return whole values. With
    one rank, the pass only removes grids and shardings.
    [Ranks](../ranks.md) has the rules.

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
