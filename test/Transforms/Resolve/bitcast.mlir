// RUN: ballast-opt %s --ballast-resolve-inplace --verify-diagnostics -o %t.mlir
// RUN: FileCheck %s --implicit-check-not=ballast. < %t.mlir
// RUN: ballast-run %t.mlir --json --input [1,-2] | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json --reference --input [1,-2] | FileCheck %s --check-prefix=VALUE
// VALUE{LITERAL}: "results":[[-4.0, 0.5]],"stats"

// 0x3F800000 and 0xC0000000 exchange their last, most significant bytes.
// CHECK: arith.bitcast
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %r = ballast.var %x : tensor<2xf32>
  %bytes = ballast.bitcast %r : !ballast.ref<2xf32> to !ballast.ref<2x4xi8>
  %first = ballast.slice %bytes[0, 3] [1, 1] [1, 1] : !ballast.ref<2x4xi8> to !ballast.ref<i8>
  %second = ballast.slice %bytes[1, 3] [1, 1] [1, 1] : !ballast.ref<2x4xi8> to !ballast.ref<i8>
  ballast.swap %first, %second : tensor<i8>
  %now = ballast.read %r : tensor<2xf32>
  return %now : tensor<2xf32>
}
