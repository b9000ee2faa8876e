// RUN: ballast-opt %s --ballast-bufferize --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=alloc --implicit-check-not=copy
// RUN: ballast-run %s --json --count-copies \
// RUN:   | FileCheck %s --check-prefixes=VALUE,BYTES
// RUN: ballast-run %s --json --reference \
// RUN:   | FileCheck %s --check-prefix=VALUE
// VALUE: "results":[44],"stats"
// BYTES: "copied_bytes":0}

// The two arguments may be one storage, and in the last call they are.
ballast.parameter @w : tensor<2xi32> = dense<[10, 20]>
ballast.parameter @m : tensor<2xi32> = dense<[1, 2]>

// CHECK: linalg.generic
func.func private @add(%self: !ballast.ref<2xi32>, %other: !ballast.ref<2xi32>) {
  %a = ballast.read %self : tensor<2xi32>
  %b = ballast.read %other : tensor<2xi32>
  %sum = arith.addi %a, %b : tensor<2xi32>
  ballast.inplace %self = %sum : tensor<2xi32>
  return
}

func.func @main() -> i32 {
  %w = ballast.get @w : !ballast.ref<2xi32>
  %m = ballast.get @m : !ballast.ref<2xi32>
  call @add(%w, %m) : (!ballast.ref<2xi32>, !ballast.ref<2xi32>) -> ()
  call @add(%w, %w) : (!ballast.ref<2xi32>, !ballast.ref<2xi32>) -> ()
  %c1 = arith.constant 1 : index
  %now = ballast.read %w : tensor<2xi32>
  %last = tensor.extract %now[%c1] : tensor<2xi32>
  return %last : i32
}
