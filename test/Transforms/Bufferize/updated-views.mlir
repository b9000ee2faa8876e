// RUN: ballast-opt %s --ballast-bufferize --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=alloc --implicit-check-not=copy
// CHECK-COUNT-3: linalg.generic

ballast.parameter @w : tensor<2x3xf32> = dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]>

// RUN: ballast-run %s --json --count-copies --entry transposed --input [[10,20],[30,40],[50,60]] \
// RUN:   | FileCheck %s --check-prefixes=TRANSPOSED,TRANSPOSED-BYTES
// RUN: ballast-run %s --json --reference --entry transposed --input [[10,20],[30,40],[50,60]] \
// RUN:   | FileCheck %s --check-prefix=TRANSPOSED
// RUN: ballast-run %s --json %on_double --entry transposed --input [[10,20],[30,40],[50,60]] \
// RUN:   | FileCheck %s --check-prefix=TRANSPOSED
// TRANSPOSED: "results":[53.0],"stats"
// TRANSPOSED-BYTES: "copied_bytes":0}
func.func @transposed(%change: tensor<3x2xf32>) -> f32 {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %w = ballast.get @w : !ballast.ref<2x3xf32>
  %view = ballast.transpose %w [1, 0] : !ballast.ref<2x3xf32> to !ballast.ref<3x2xf32>
  %old = ballast.read %view : tensor<3x2xf32>
  %new = arith.addf %old, %change : tensor<3x2xf32>
  ballast.inplace %view = %new : tensor<3x2xf32>
  %all = ballast.read %w : tensor<2x3xf32>
  %element = tensor.extract %all[%c0, %c2] : tensor<2x3xf32>
  return %element : f32
}

// RUN: ballast-run %s --json --count-copies --entry diagonal --input [10,20] \
// RUN:   | FileCheck %s --check-prefixes=DIAGONAL,DIAGONAL-BYTES
// RUN: ballast-run %s --json --reference --entry diagonal --input [10,20] \
// RUN:   | FileCheck %s --check-prefix=DIAGONAL
// RUN: ballast-run %s --json %on_double --entry diagonal --input [10,20] \
// RUN:   | FileCheck %s --check-prefix=DIAGONAL
// DIAGONAL: "results":[25.0],"stats"
// DIAGONAL-BYTES: "copied_bytes":0}
func.func @diagonal(%change: tensor<2xf32>) -> f32 {
  %c1 = arith.constant 1 : index
  %w = ballast.get @w : !ballast.ref<2x3xf32>
  %view = ballast.strided %w[0] [2] [4] : !ballast.ref<2x3xf32> to !ballast.ref<2xf32>
  %old = ballast.read %view : tensor<2xf32>
  %new = arith.addf %old, %change : tensor<2xf32>
  ballast.inplace %view = %new : tensor<2xf32>
  %all = ballast.read %w : tensor<2x3xf32>
  %element = tensor.extract %all[%c1, %c1] : tensor<2x3xf32>
  return %element : f32
}

// Flips the sign bits.
// RUN: ballast-run %s --json --count-copies --entry bits \
// RUN:   | FileCheck %s --check-prefixes=BITS,BITS-BYTES
// RUN: ballast-run %s --json --reference --entry bits | FileCheck %s --check-prefix=BITS
// RUN: ballast-run %s --json %on_double --entry bits | FileCheck %s --check-prefix=BITS
// BITS: "results":[-5.0],"stats"
// BITS-BYTES: "copied_bytes":0}
func.func @bits() -> f32 {
  %c1 = arith.constant 1 : index
  %signs = arith.constant dense<0x80000000> : tensor<2x3xi32>
  %w = ballast.get @w : !ballast.ref<2x3xf32>
  %view = ballast.bitcast %w : !ballast.ref<2x3xf32> to !ballast.ref<2x3xi32>
  %old = ballast.read %view : tensor<2x3xi32>
  %new = arith.xori %old, %signs : tensor<2x3xi32>
  ballast.inplace %view = %new : tensor<2x3xi32>
  %all = ballast.read %w : tensor<2x3xf32>
  %element = tensor.extract %all[%c1, %c1] : tensor<2x3xf32>
  return %element : f32
}
