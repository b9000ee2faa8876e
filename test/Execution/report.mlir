// RUN: ballast-run %s --input -3 --copy-threads 2 2>&1 | FileCheck %s --implicit-check-not=remark
// CHECK: result 0: F32[2] = [1.0, 2.0]
// CHECK-NEXT: result 1: I32 = -3
// CHECK-NEXT: bytes moved: 8 by backup, 8 by restore, {{[0-9]+}} by copy, in {{.*}} s; tags held at most 8

// RUN: ballast-run %s --input 1 --json | %python -m json.tool --compact --sort-keys \
// RUN:   | FileCheck %s --check-prefix=JSON
// JSON: {"last_call":{"moved_bytes":16,
// JSON-SAME: "parameters":[{"aliases":["tied"],"dtype":"F32","name":"w","shape":[2],"trainable":false}],
// JSON-SAME{LITERAL}: "results":[[1.0,2.0],1],
// JSON-SAME: "stats":{"backup_bytes":8,"copy_bytes":0,"restore_bytes":8,"snapshot_peak_bytes":8,

// RUN: ballast-run %s --input 1 --remarks 2>&1 | FileCheck %s --check-prefix=REMARKS
// REMARKS: report.mlir:{{.*}} remark: a 'tensor<2xf32>' is copied out of parameter @w

ballast.parameter @w : tensor<2xf32> = dense<[1.0, 2.0]>
    attributes {aliases = ["tied"], trainable = false}
ballast.tag @t

func.func @main(%n: i32) -> (tensor<2xf32>, i32) {
  %w = ballast.get @w : !ballast.ref<2xf32>
  %zeros = arith.constant dense<0.0> : tensor<2xf32>
  ballast.backup @t
  ballast.inplace %w = %zeros : tensor<2xf32>
  ballast.restore @t
  %value = ballast.read %w : tensor<2xf32>
  return %value, %n : tensor<2xf32>, i32
}
