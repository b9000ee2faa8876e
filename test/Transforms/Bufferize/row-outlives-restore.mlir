// RUN: ballast-opt %s --ballast-bufferize --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=alloc(
// RUN: ballast-run %s --json --input 7 --input 1 | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json --reference --input 7 --input 1 | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json %on_double --input 7 --input 1 | FileCheck %s --check-prefix=VALUE
// VALUE: "results":[7.0],"stats"

// The row is copied, and not the table.
ballast.parameter @table : tensor<3x2xf32> = dense<1.0>
ballast.tag @t

// CHECK: %[[COPY:.*]] = memref.alloc() {{.*}} : memref<2xf32>
// CHECK: ballast.restore
// CHECK: memref.load %[[COPY]]
func.func @main(%x: f32, %i: index) -> f32 {
  %table = ballast.get @table : !ballast.ref<3x2xf32>
  ballast.backup @t
  %old = ballast.read %table : tensor<3x2xf32>
  %new = tensor.insert %x into %old[%i, %i] : tensor<3x2xf32>
  ballast.inplace %table = %new : tensor<3x2xf32>
  %row = ballast.slice %table[1, 0] [1, 2] [1, 1] : !ballast.ref<3x2xf32> to !ballast.ref<2xf32>
  // expected-remark @below {{a 'tensor<2xf32>' is copied out of parameter @table, because the old value is read after the write}}
  %kept = ballast.read %row : tensor<2xf32>
  // expected-note @below {{the write is here}}
  ballast.restore @t
  // expected-note @below {{the use that conflicts with it is here}}
  %element = tensor.extract %kept[%i] : tensor<2xf32>
  return %element : f32
}
