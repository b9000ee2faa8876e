// The ops that bufferization makes, on references that came through a call.

// RUN: ballast-run %s --json | FileCheck %s
// RUN: ballast-run %s --json --reference | FileCheck %s
// RUN: ballast-run %s --json %on_double | FileCheck %s
// CHECK{LITERAL}: "results":[[[0, 8, 2], [7, 8, 7], [9, 9, 9]]]

ballast.parameter @w : tensor<3x3xi32> = dense<[[0, 1, 2], [3, 4, 5], [6, 7, 8]]>

func.func private @fillDense(%r: !ballast.ref<3xi32>, %x: i32) {
  %buffer = ballast.buffer %r : !ballast.ref<3xi32>
  linalg.fill ins(%x : i32) outs(%buffer : memref<3xi32>)
  return
}

func.func private @fillStrided(%r: !ballast.ref<2xi32>, %x: i32) {
  %buffer = ballast.strided_buffer %r : !ballast.ref<2xi32>
  linalg.fill ins(%x : i32) outs(%buffer : memref<2xi32, strided<[?], offset: ?>>)
  return
}

func.func private @fillRow(%r: !ballast.ref<3x3xi32>, %row: i64, %x: i32) {
  %indices = memref.alloc() : memref<1xi64>
  linalg.fill ins(%row : i64) outs(%indices : memref<1xi64>)
  %rows = ballast.rows_from %r[%indices : memref<1xi64>]
      : !ballast.ref<3x3xi32> to !ballast.ref<1x3xi32>
  %value = memref.alloc() : memref<1x3xi32>
  linalg.fill ins(%x : i32) outs(%value : memref<1x3xi32>)
  ballast.store %value into %rows : !ballast.ref<1x3xi32>
  return
}

func.func @main() -> tensor<3x3xi32> {
  %last = arith.constant 2 : i64
  %seven = arith.constant 7 : i32
  %eight = arith.constant 8 : i32
  %nine = arith.constant 9 : i32
  %w = ballast.get @w : !ballast.ref<3x3xi32>
  %row = ballast.slice %w[1, 0] [1, 3] [1, 1] : !ballast.ref<3x3xi32> to !ballast.ref<3xi32>
  call @fillDense(%row, %seven) : (!ballast.ref<3xi32>, i32) -> ()
  %column = ballast.slice %w[0, 1] [2, 1] [1, 1] : !ballast.ref<3x3xi32> to !ballast.ref<2xi32>
  call @fillStrided(%column, %eight) : (!ballast.ref<2xi32>, i32) -> ()
  call @fillRow(%w, %last, %nine) : (!ballast.ref<3x3xi32>, i64, i32) -> ()
  %now = ballast.read %w : tensor<3x3xi32>
  return %now : tensor<3x3xi32>
}
