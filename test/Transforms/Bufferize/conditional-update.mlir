// RUN: ballast-opt %s --ballast-bufferize --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=alloc --implicit-check-not=copy

ballast.parameter @w : tensor<2xf32> = dense<[10.0, 20.0]>

// RUN: ballast-run %s --json --count-copies --entry guarded --input true --input [1,2] \
// RUN:   | FileCheck %s --check-prefixes=WRITTEN,WRITTEN-BYTES
// RUN: ballast-run %s --json --reference --entry guarded --input true --input [1,2] \
// RUN:   | FileCheck %s --check-prefix=WRITTEN
// RUN: ballast-run %s --json %on_double --entry guarded --input true --input [1,2] \
// RUN:   | FileCheck %s --check-prefix=WRITTEN
// WRITTEN: "results":[18.0],"stats"
// WRITTEN-BYTES: "copied_bytes":0}
// RUN: ballast-run %s --json --count-copies --entry guarded --input false --input [1,2] \
// RUN:   | FileCheck %s --check-prefixes=SKIPPED,SKIPPED-BYTES
// RUN: ballast-run %s --json --reference --entry guarded --input false --input [1,2] \
// RUN:   | FileCheck %s --check-prefix=SKIPPED
// RUN: ballast-run %s --json %on_double --entry guarded --input false --input [1,2] \
// RUN:   | FileCheck %s --check-prefix=SKIPPED
// SKIPPED: "results":[20.0],"stats"
// SKIPPED-BYTES: "copied_bytes":0}
// CHECK-LABEL: @guarded
// CHECK: scf.if
// CHECK: linalg.generic
func.func @guarded(%finite: i1, %gradient: tensor<2xf32>) -> f32 {
  %c1 = arith.constant 1 : index
  %w = ballast.get @w : !ballast.ref<2xf32>
  %old = ballast.read %w : tensor<2xf32>
  %new = arith.subf %old, %gradient : tensor<2xf32>
  scf.if %finite {
    ballast.inplace %w = %new : tensor<2xf32>
  }
  %now = ballast.read %w : tensor<2xf32>
  %last = tensor.extract %now[%c1] : tensor<2xf32>
  return %last : f32
}

// RUN: ballast-run %s --json --count-copies --entry yielded --input true --input [1,2] \
// RUN:   | FileCheck %s --check-prefixes=YIELDED,YIELDED-BYTES
// RUN: ballast-run %s --json --reference --entry yielded --input true --input [1,2] \
// RUN:   | FileCheck %s --check-prefix=YIELDED
// RUN: ballast-run %s --json %on_double --entry yielded --input true --input [1,2] \
// RUN:   | FileCheck %s --check-prefix=YIELDED
// YIELDED: "results":[22.0],"stats"
// YIELDED-BYTES: "copied_bytes":0}
// RUN: ballast-run %s --json --count-copies --entry yielded --input false --input [1,2] \
// RUN:   | FileCheck %s --check-prefixes=PASSED,PASSED-BYTES
// RUN: ballast-run %s --json --reference --entry yielded --input false --input [1,2] \
// RUN:   | FileCheck %s --check-prefix=PASSED
// RUN: ballast-run %s --json %on_double --entry yielded --input false --input [1,2] \
// RUN:   | FileCheck %s --check-prefix=PASSED
// PASSED: "results":[20.0],"stats"
// PASSED-BYTES: "copied_bytes":0}
func.func @yielded(%finite: i1, %change: tensor<2xf32>) -> f32 {
  %c1 = arith.constant 1 : index
  %w = ballast.get @w : !ballast.ref<2xf32>
  %old = ballast.read %w : tensor<2xf32>
  %new = scf.if %finite -> tensor<2xf32> {
    %sum = arith.addf %change, %old : tensor<2xf32>
    scf.yield %sum : tensor<2xf32>
  } else {
    scf.yield %old : tensor<2xf32>
  }
  ballast.inplace %w = %new : tensor<2xf32>
  %last = tensor.extract %new[%c1] : tensor<2xf32>
  return %last : f32
}

// RUN: ballast-run %s --json --count-copies --entry selected --input true --input [1,2] \
// RUN:   | FileCheck %s --check-prefixes=CHOSEN,CHOSEN-BYTES
// RUN: ballast-run %s --json --reference --entry selected --input true --input [1,2] \
// RUN:   | FileCheck %s --check-prefix=CHOSEN
// RUN: ballast-run %s --json %on_double --entry selected --input true --input [1,2] \
// RUN:   | FileCheck %s --check-prefix=CHOSEN
// CHOSEN: "results":[18.0],"stats"
// CHOSEN-BYTES: "copied_bytes":0}
// RUN: ballast-run %s --json --count-copies --entry selected --input false --input [1,2] \
// RUN:   | FileCheck %s --check-prefixes=KEPT,KEPT-BYTES
// RUN: ballast-run %s --json --reference --entry selected --input false --input [1,2] \
// RUN:   | FileCheck %s --check-prefix=KEPT
// RUN: ballast-run %s --json %on_double --entry selected --input false --input [1,2] \
// RUN:   | FileCheck %s --check-prefix=KEPT
// KEPT: "results":[20.0],"stats"
// KEPT-BYTES: "copied_bytes":0}
func.func @selected(%finite: i1, %gradient: tensor<2xf32>) -> f32 {
  %c1 = arith.constant 1 : index
  %w = ballast.get @w : !ballast.ref<2xf32>
  %old = ballast.read %w : tensor<2xf32>
  %stepped = arith.subf %old, %gradient : tensor<2xf32>
  %new = arith.select %finite, %stepped, %old : tensor<2xf32>
  ballast.inplace %w = %new : tensor<2xf32>
  %last = tensor.extract %new[%c1] : tensor<2xf32>
  return %last : f32
}
