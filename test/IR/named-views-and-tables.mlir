// RUN: ballast-opt %s | ballast-opt | FileCheck %s
// RUN: ballast-opt %s --mlir-print-op-generic | ballast-opt | FileCheck %s
// RUN: ballast-opt %s --cse --loop-invariant-code-motion | FileCheck %s --check-prefix=MOVED

ballast.parameter @qkv : tensor<12x4xf32>
// CHECK: ballast.view @k of @qkv [16] [4, 4] [4, 1] : tensor<4x4xf32>
ballast.view @k of @qkv [16] [4, 4] [4, 1] : tensor<4x4xf32>
// CHECK: ballast.view @one of @qkv [47] [] [] : tensor<f32>
ballast.view @one of @qkv [47] [] [] : tensor<f32>

// CHECK: {fill = dense<0.000000e+00> : tensor<f32>, keys = ["left", 7, 1.500000e+00, [1, "x"]]}
ballast.parameter @cams : tensor<?x6xf32>
    attributes {keys = ["left", 7, 1.5, [1, "x"]], fill = dense<0.0> : tensor<f32>}

// CHECK: ballast.lookup @cams[%arg0 : tensor<?x?xui8>] : tensor<?xi64>
// CHECK: ballast.lookup @cams ["left", [1, "x"]] : tensor<2xi64>
// CHECK: ballast.lookup @cams [] : tensor<0xi64>
// CHECK: ballast.keys @cams[%{{.*}} : tensor<2xi64>] : tensor<2x3xi64>
func.func @forms(%names: tensor<?x?xui8>) {
  %0 = ballast.lookup @cams[%names : tensor<?x?xui8>] : tensor<?xi64>
  %1 = ballast.lookup @cams ["left", [1, "x"]] : tensor<2xi64>
  %2 = ballast.lookup @cams [] : tensor<0xi64>
  %3 = ballast.keys @cams[%1 : tensor<2xi64>] : tensor<2x3xi64>
  return
}

ballast.tag @t

// A lookup may fail, so it stays in its loop. No tag op changes its answer.
// MOVED-LABEL: @in_loop
// MOVED: scf.for
// MOVED-NEXT: %[[ROWS:.*]] = ballast.lookup
// MOVED-NEXT: ballast.restore
// MOVED-NEXT: func.call @use(%[[ROWS]], %[[ROWS]])
func.func @in_loop(%from: index, %to: index, %step: index) {
  scf.for %i = %from to %to step %step {
    %before = ballast.lookup @cams ["left"] : tensor<1xi64>
    ballast.restore @t
    %after = ballast.lookup @cams ["left"] : tensor<1xi64>
    func.call @use(%before, %after) : (tensor<1xi64>, tensor<1xi64>) -> ()
  }
  return
}
func.func private @use(tensor<1xi64>, tensor<1xi64>)
