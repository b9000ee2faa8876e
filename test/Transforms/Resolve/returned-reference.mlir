// RUN: ballast-opt %s --ballast-resolve-inplace --verify-diagnostics -o %t.mlir
// RUN: FileCheck %s --implicit-check-not=ballast. < %t.mlir
// RUN: ballast-run %t.mlir --json --input [1,2,3] --input 1 --input 9 \
// RUN:   | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json --reference --input [1,2,3] --input 1 --input 9 \
// RUN:   | FileCheck %s --check-prefix=VALUE
// VALUE{LITERAL}: "results":[[1, 9, 3]],"stats"
// RUN: not ballast-run %t.mlir --input [1,2,3] --input 3 --input 9 2>&1 \
// RUN:   | FileCheck %s --check-prefix=OUTSIDE
// RUN: not ballast-run %s --reference --input [1,2,3] --input 3 --input 9 2>&1 \
// RUN:   | FileCheck %s --check-prefix=OUTSIDE
// OUTSIDE: error: {{.*}}slice is out of bounds

// A returned view is its offset. The callee checks it.
// CHECK: @element({{.*}}) -> index
// CHECK: cf.assert
func.func private @element(%r: !ballast.ref<3xi32>, %i: index) -> !ballast.ref<i32> {
  %view = ballast.slice %r[%i] [1] [1] : !ballast.ref<3xi32> to !ballast.ref<i32>
  return %view : !ballast.ref<i32>
}

func.func @main(%all: tensor<3xi32>, %i: index, %x: tensor<i32>) -> tensor<3xi32> {
  %r = ballast.var %all : tensor<3xi32>
  %view = call @element(%r, %i) : (!ballast.ref<3xi32>, index) -> !ballast.ref<i32>
  ballast.inplace %view = %x : tensor<i32>
  %now = ballast.read %r : tensor<3xi32>
  return %now : tensor<3xi32>
}
