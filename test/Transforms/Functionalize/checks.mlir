// RUN: ballast-opt %s --ballast-functionalize --canonicalize \
// RUN:   --loop-invariant-code-motion -o %t.mlir
// RUN: FileCheck %s < %t.mlir
// RUN: ballast-run %t.mlir --input [1,2] --input 1 --input 2 | FileCheck %s --check-prefix=INSIDE
// RUN: ballast-run %t.mlir --input [] --input 1000000000000 --input 0 \
// RUN:   | FileCheck %s --check-prefix=NEVER
// RUN: not ballast-run %t.mlir --input [1,2] --input 1000000000000 --input 1 2>&1 \
// RUN:   | FileCheck %s --check-prefix=OUTSIDE
// INSIDE: result 0: F32 = 4.0
// NEVER: result 0: F32 = 0.0
// OUTSIDE: error: {{.*}}slice is out of bounds in dimension 0 of tensor<?xf32>

// The access is pure and is hoisted above its check, where it must be harmless.
// CHECK: tensor.extract_slice
// CHECK: scf.for
// CHECK-NEXT: cf.assert
func.func @main(%r: !ballast.ref<?xf32>, %offset: index, %n: index) -> tensor<f32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant dense<0.0> : tensor<f32>
  %total = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %zero) -> tensor<f32> {
    %element = ballast.slice %r[%offset] [1] [1] : !ballast.ref<?xf32> to !ballast.ref<f32>
    %value = ballast.read %element : tensor<f32>
    %next = arith.addf %sum, %value : tensor<f32>
    scf.yield %next : tensor<f32>
  }
  return %total : tensor<f32>
}
