// RUN: ballast-opt %s --ballast-functionalize --verify-diagnostics | FileCheck %s

// CHECK: ballast.parameter @by_key
// CHECK-NOT: ballast.parameter
// expected-remark @+1 {{@by_key stays a parameter, because its keys are used}}
ballast.parameter @by_key : tensor<?xf32> attributes {keys = ["a"]}
ballast.parameter @whole : tensor<?xf32> attributes {keys = [1], fill = dense<2.0> : tensor<f32>}

// The lookup does not make the value go back to memory.
// CHECK: @main(%arg0: tensor<?xf32> {ballast.fill = dense<2.000000e+00> : tensor<f32>, ballast.keys = [1], ballast.name = "whole"})
// CHECK-NOT: ballast.inplace
// CHECK: ballast.lookup @by_key ["a"]
// CHECK-NOT: ballast.read
// CHECK: ballast.inplace
// CHECK-NOT: ballast.inplace
func.func @main() -> (tensor<1xi64>, tensor<?xf32>) {
  %whole = ballast.get @whole : !ballast.ref<?xf32>
  %table = ballast.get @by_key : !ballast.ref<?xf32>
  %new = ballast.read %whole : tensor<?xf32>
  ballast.inplace %table = %new : tensor<?xf32>
  // expected-note @+1 {{here}}
  %rows = ballast.lookup @by_key ["a"] : tensor<1xi64>
  %now = ballast.read %table : tensor<?xf32>
  return %rows, %now : tensor<1xi64>, tensor<?xf32>
}
