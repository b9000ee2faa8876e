// RUN: ballast-opt %s --ballast-bufferize --verify-diagnostics -o /dev/null
// RUN: ballast-run %s --json --count-copies --input [10,20] \
// RUN:   | FileCheck %s --check-prefixes=VALUE,VALUE-BYTES
// RUN: ballast-run %s --json --reference --input [10,20] | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json %on_double --input [10,20] | FileCheck %s --check-prefix=VALUE
// VALUE: "results":[2,22],"stats"
// VALUE-BYTES: "copied_bytes":8}

// The old value is copied once, and the new one is still computed in place.
ballast.parameter @w : tensor<2xi32> = dense<[1, 2]>

func.func @main(%change: tensor<2xi32>) -> (i32, i32) {
  %c1 = arith.constant 1 : index
  %w = ballast.get @w : !ballast.ref<2xi32>
  // expected-remark @below {{a 'tensor<2xi32>' is copied out of parameter @w, because the old value is read after the write}}
  %old = ballast.read %w : tensor<2xi32>
  %new = arith.addi %old, %change : tensor<2xi32>
  // expected-note @below {{the write is here}}
  ballast.inplace %w = %new : tensor<2xi32>
  %now = ballast.read %w : tensor<2xi32>
  // expected-note @below {{the use that conflicts with it is here}}
  %before = tensor.extract %old[%c1] : tensor<2xi32>
  %after = tensor.extract %now[%c1] : tensor<2xi32>
  return %before, %after : i32, i32
}
