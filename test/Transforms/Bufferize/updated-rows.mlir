// RUN: ballast-opt %s --ballast-bufferize --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=memref.alloc --implicit-check-not=copy
// RUN: ballast-run %s --json --count-copies --input [999,7] --input [[1,2],[3,4]] \
// RUN:   | FileCheck %s --check-prefixes=VALUE,VALUE-BYTES
// RUN: ballast-run %s --json --reference --input [999,7] --input [[1,2],[3,4]] \
// RUN:   | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json %on_double --input [999,7] --input [[1,2],[3,4]] \
// RUN:   | FileCheck %s --check-prefix=VALUE
// VALUE: "results":[3.0],"stats"
// VALUE-BYTES: "copied_bytes":32}

// The two rows are gathered and scattered, and the rest of the table stays put.
ballast.parameter @table : tensor<1000x2xf32> = dense<5.0>

// CHECK: memref.alloc() : memref<2x2xf32>
func.func @main(%tokens: tensor<2xi64>, %gradient: tensor<2x2xf32>) -> f32 {
  %c1 = arith.constant 1 : index
  %c999 = arith.constant 999 : index
  %table = ballast.get @table : !ballast.ref<1000x2xf32>
  %rows = ballast.rows %table[%tokens : tensor<2xi64>]
      : !ballast.ref<1000x2xf32> to !ballast.ref<2x2xf32>
  // expected-remark @below {{a 'tensor<2x2xf32>' is copied out of parameter @table, because the view is a list of rows}}
  %old = ballast.read %rows : tensor<2x2xf32>
  %new = arith.subf %old, %gradient : tensor<2x2xf32>
  // expected-remark @below {{is copied into parameter @table, because the view is a list of rows}}
  ballast.inplace %rows = %new : tensor<2x2xf32>
  %all = ballast.read %table : tensor<1000x2xf32>
  %element = tensor.extract %all[%c999, %c1] : tensor<1000x2xf32>
  return %element : f32
}
