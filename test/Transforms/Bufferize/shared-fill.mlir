// RUN: ballast-opt %s --ballast-bufferize --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=alloc --implicit-check-not=copy
// RUN: ballast-run %s --json --count-copies --input 7 \
// RUN:   | FileCheck %s --check-prefixes=VALUE,BYTES
// RUN: ballast-run %s --json --reference --input 7 \
// RUN:   | FileCheck %s --check-prefix=VALUE
// VALUE: "results":[7],"stats"
// BYTES: "copied_bytes":0}

// Each storage is filled by itself, not copied from one filled buffer.
ballast.parameter @w : tensor<2xi32> = dense<[10, 20]>
ballast.parameter @m : tensor<2xi32> = dense<[1, 2]>

// CHECK-COUNT-3: linalg.fill
func.func @main(%x: i32) -> i32 {
  %w = ballast.get @w : !ballast.ref<2xi32>
  %m = ballast.get @m : !ballast.ref<2xi32>
  %empty = tensor.empty() : tensor<2xi32>
  %filled = linalg.fill ins(%x : i32) outs(%empty : tensor<2xi32>) -> tensor<2xi32>
  %splat = tensor.splat %x : tensor<2xi32>
  ballast.inplace %w = %splat : tensor<2xi32>
  ballast.inplace %m = %filled : tensor<2xi32>
  ballast.inplace %w = %filled : tensor<2xi32>
  %c1 = arith.constant 1 : index
  %now = ballast.read %w : tensor<2xi32>
  %last = tensor.extract %now[%c1] : tensor<2xi32>
  return %last : i32
}
