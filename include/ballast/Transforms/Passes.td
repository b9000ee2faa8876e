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
    `dense_resource` constant, under the name of its resource.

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

    A parameter stays, with a remark, if a tag covers it or if functions may
    reach it other than by name.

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

def StructureControlFlow
    : Pass<"ballast-structure-control-flow", "::mlir::ModuleOp"> {
  let summary = "Reduce control flow to what bufferization takes";
  let description = [{
    Upstream bufferization and deallocation refuse loops of plain blocks and
    regions with several exits. This pass rewrites `cf` graphs and `affine` ops
    with `scf`, and inlines `scf.execute_region`. The host and CUDA pipelines
    run it after recording.
  }];
  let dependentDialects = !listconcat(resolutionDialects,
      ["::mlir::ub::UBDialect"]);
}

def Bufferize : Pass<"ballast-bufferize", "::mlir::ModuleOp"> {
  let summary = "Bufferize in place on the parameters' own storage";
  let description = [{
    Records, fuses elementwise updates, and runs One-Shot Bufferize with a
    view's buffer lent to each access of it. A value that has to outlive a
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
      linalg.fill ins(%arg0 : f32) outs(%1 : memref<4xf32>)
      return
    }
    ```
  }];
  let options = [
    Option<"lend", "lend", "bool", "true",
           "Lend buffers; if false, every access copies">
  ];
  let dependentDialects = !listconcat(resolutionDialects,
      ["::mlir::affine::AffineDialect",
       "::mlir::memref::MemRefDialect"]);
}

#endif // BALLAST_TRANSFORMS_PASSES_TD
