// RUN: ballast-opt %s --ballast-bufferize --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=alloc --implicit-check-not=copy
// RUN: ballast-run %s --json --count-copies --input 2 \
// RUN:   | FileCheck %s --check-prefixes=VALUE,BYTES
// RUN: ballast-run %s --json --reference --input 2 \
// RUN:   | FileCheck %s --check-prefix=VALUE
// VALUE: "results":[20480],"stats"
// BYTES: "copied_bytes":0}

// A rate that many updates share never becomes a tensor.
ballast.parameter @w : tensor<2xi32> = dense<[10, 20]>

// CHECK-COUNT-10: linalg.generic
func.func @main(%x: i32) -> i32 {
  %w = ballast.get @w : !ballast.ref<2xi32>
  %empty = tensor.empty() : tensor<2xi32>
  %rate = linalg.fill ins(%x : i32) outs(%empty : tensor<2xi32>) -> tensor<2xi32>
  %0 = ballast.read %w : tensor<2xi32>
  %1 = arith.muli %0, %rate : tensor<2xi32>
  ballast.inplace %w = %1 : tensor<2xi32>
  %2 = arith.muli %1, %rate : tensor<2xi32>
  ballast.inplace %w = %2 : tensor<2xi32>
  %3 = arith.muli %2, %rate : tensor<2xi32>
  ballast.inplace %w = %3 : tensor<2xi32>
  %4 = arith.muli %3, %rate : tensor<2xi32>
  ballast.inplace %w = %4 : tensor<2xi32>
  %5 = arith.muli %4, %rate : tensor<2xi32>
  ballast.inplace %w = %5 : tensor<2xi32>
  %6 = arith.muli %5, %rate : tensor<2xi32>
  ballast.inplace %w = %6 : tensor<2xi32>
  %7 = arith.muli %6, %rate : tensor<2xi32>
  ballast.inplace %w = %7 : tensor<2xi32>
  %8 = arith.muli %7, %rate : tensor<2xi32>
  ballast.inplace %w = %8 : tensor<2xi32>
  %9 = arith.muli %8, %rate : tensor<2xi32>
  ballast.inplace %w = %9 : tensor<2xi32>
  %10 = arith.muli %9, %rate : tensor<2xi32>
  ballast.inplace %w = %10 : tensor<2xi32>
  %c1 = arith.constant 1 : index
  %now = ballast.read %w : tensor<2xi32>
  %last = tensor.extract %now[%c1] : tensor<2xi32>
  return %last : i32
}
