// RUN: ballast-opt %s --ballast-functionalize --canonicalize \
// RUN:   --loop-invariant-code-motion -o %t.mlir
// RUN: FileCheck %s --implicit-check-not=ballast. < %t.mlir
// RUN: ballast-run %t.mlir --json --input [1,2,3] --input [2,0] --input 2 \
// RUN:   | FileCheck %s --check-prefix=INSIDE
// RUN: ballast-run %s --json --reference --input [1,2,3] --input [2,0] --input 2 \
// RUN:   | FileCheck %s --check-prefix=INSIDE
// INSIDE{LITERAL}: "results":[[6, 2]],"stats"
// RUN: ballast-run %t.mlir --json --input [] --input [0,1000000000000] --input 0 \
// RUN:   | FileCheck %s --check-prefix=NEVER
// RUN: ballast-run %s --json --reference --input [] --input [0,1000000000000] --input 0 \
// RUN:   | FileCheck %s --check-prefix=NEVER
// NEVER{LITERAL}: "results":[[0, 0]],"stats"
// RUN: not ballast-run %t.mlir --input [1,2,3] --input [0,1000000000000] --input 1 2>&1 \
// RUN:   | FileCheck %s --check-prefix=OUTSIDE
// RUN: not ballast-run %s --reference --input [1,2,3] --input [0,1000000000000] --input 1 2>&1 \
// RUN:   | FileCheck %s --check-prefix=OUTSIDE
// OUTSIDE: error: {{.*}}out of bounds

// The check stays in the loop, so whatever is hoisted above it must be harmless.
// CHECK: scf.for {{.*}} -> (tensor<2xi32>)
// CHECK-NEXT: cf.assert
func.func @main(%r: !ballast.ref<?xi32>, %where: tensor<2xindex>, %n: index) -> tensor<2xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zeros = arith.constant dense<0> : tensor<2xi32>
  %total = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %zeros) -> tensor<2xi32> {
    %view = ballast.rows %r[%where : tensor<2xindex>] : !ballast.ref<?xi32> to !ballast.ref<2xi32>
    %value = ballast.read %view : tensor<2xi32>
    %next = arith.addi %sum, %value : tensor<2xi32>
    scf.yield %next : tensor<2xi32>
  }
  return %total : tensor<2xi32>
}
