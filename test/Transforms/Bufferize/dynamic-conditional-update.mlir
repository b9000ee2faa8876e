// RUN: ballast-opt %s --ballast-bufferize --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=alloc --implicit-check-not=copy
// RUN: ballast-run %s --json --count-copies --input [10,20] --input [1,2] --input true \
// RUN:   | FileCheck %s --check-prefixes=VALUE,BYTES
// RUN: ballast-run %s --json --reference --input [10,20] --input [1,2] --input true \
// RUN:   | FileCheck %s --check-prefix=VALUE
// VALUE: "results":[22],"stats"
// BYTES: "copied_bytes":0}

// CHECK: scf.if
// CHECK: linalg.generic
func.func @main(%w: !ballast.ref<?xi32>, %x: tensor<?xi32>, %update: i1) -> i32 {
  %old = ballast.read %w : tensor<?xi32>
  %new = scf.if %update -> tensor<?xi32> {
    %sum = arith.addi %x, %old : tensor<?xi32>
    scf.yield %sum : tensor<?xi32>
  } else {
    scf.yield %old : tensor<?xi32>
  }
  ballast.inplace %w = %new : tensor<?xi32>
  %c1 = arith.constant 1 : index
  %now = ballast.read %w : tensor<?xi32>
  %last = tensor.extract %now[%c1] : tensor<?xi32>
  return %last : i32
}
