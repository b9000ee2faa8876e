// DEFINE: %{fail} = not ballast-run %s

ballast.parameter @w : tensor<2xi32> = dense<[8, 12]>

// What needs the old value would be moved above the update, and so above its guard.
// RUN: %{fail} --entry gather --input 100000000000 2>&1 | FileCheck %s --check-prefix=GATHER
// RUN: %{fail} --entry gather --input 100000000000 %on_double 2>&1 \
// RUN:   | FileCheck %s --check-prefix=GATHER
// GATHER: error: {{.*}}no such row
func.func @gather(%row: index) -> tensor<2xi32> {
  %table = arith.constant dense<[1, 2, 3]> : tensor<3xi32>
  %rows = arith.constant 3 : index
  %w = ballast.get @w : !ballast.ref<2xi32>
  %old = ballast.read %w : tensor<2xi32>
  %new = arith.muli %old, %old : tensor<2xi32>
  ballast.inplace %w = %new : tensor<2xi32>
  %exists = arith.cmpi ult, %row, %rows : index
  cf.assert %exists, "no such row"
  %room = tensor.empty() : tensor<2xi32>
  %sum = linalg.map ins(%old : tensor<2xi32>) outs(%room : tensor<2xi32>) (%x: i32, %init: i32) {
    %y = tensor.extract %table[%row] : tensor<3xi32>
    %z = arith.addi %x, %y : i32
    linalg.yield %z : i32
  }
  return %sum : tensor<2xi32>
}

// RUN: ballast-run %s --entry share --input 4 | FileCheck %s --check-prefix=SHARE
// RUN: %{fail} --entry share --input 0 2>&1 | FileCheck %s --check-prefix=NOBODY
// SHARE: result 0: I32[2] = [2, 3]
// NOBODY: error: {{.*}}nobody to share with
func.func @share(%count: i32) -> tensor<2xi32> {
  %none = arith.constant 0 : i32
  %counts = tensor.splat %count : tensor<2xi32>
  %w = ballast.get @w : !ballast.ref<2xi32>
  %old = ballast.read %w : tensor<2xi32>
  %new = arith.muli %old, %old : tensor<2xi32>
  ballast.inplace %w = %new : tensor<2xi32>
  %some = arith.cmpi ne, %count, %none : i32
  cf.assert %some, "nobody to share with"
  %each = arith.divui %old, %counts : tensor<2xi32>
  return %each : tensor<2xi32>
}

// Upstream takes a remainder to be safe anywhere. Its check is before its loop, and it stays below.
// RUN: %{fail} --entry remainder --input 0 2>&1 | FileCheck %s --check-prefix=REMAINDER
// REMAINDER: error: {{.*}}integer division by zero
func.func @remainder(%divisor: i32) -> tensor<2xi32> {
  %w = ballast.get @w : !ballast.ref<2xi32>
  %old = ballast.read %w : tensor<2xi32>
  %new = arith.muli %old, %old : tensor<2xi32>
  ballast.inplace %w = %new : tensor<2xi32>
  %left = linalg.map outs(%old : tensor<2xi32>) (%x: i32) {
    %y = arith.remui %x, %divisor : i32
    linalg.yield %y : i32
  }
  return %left : tensor<2xi32>
}
