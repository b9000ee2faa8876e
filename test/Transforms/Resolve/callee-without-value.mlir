// RUN: ballast-opt %s --ballast-resolve-inplace -o %t
// RUN: FileCheck %s < %t
// RUN: ballast-run %t --input false | FileCheck %s --check-prefix=SKIPPED
// RUN: ballast-run %s --input false --reference | FileCheck %s --check-prefix=SKIPPED
// RUN: not ballast-run %t --input true 2>&1 | FileCheck %s --check-prefix=ERROR
// RUN: not ballast-run %s --input true --reference 2>&1 | FileCheck %s --check-prefix=ERROR
// SKIPPED: result 0: BOOL = false
// ERROR: has no value

// As an argument it always has one.
// RUN: ballast-opt %s --ballast-functionalize | ballast-run - --input true --input 3 \
// RUN:   | FileCheck %s --check-prefix=GIVEN
// GIVEN: result 1: I32 = 7

ballast.parameter @w : tensor<i32>

// CHECK: @always(%arg0: tensor<i32>) -> tensor<i32>
func.func private @always(%r: !ballast.ref<i32>) {
  %seven = arith.constant dense<7> : tensor<i32>
  ballast.inplace %r = %seven : tensor<i32>
  return
}

// CHECK: @sometimes(%arg0: i1, %arg1: tensor<i32>, %[[HAS:.*]]: i1)
// CHECK: scf.if
// CHECK-NEXT: cf.assert %[[HAS]]
func.func private @sometimes(%r: !ballast.ref<i32>, %write: i1) {
  scf.if %write {
    func.call @always(%r) : (!ballast.ref<i32>) -> ()
  }
  return
}

// CHECK: ballast.has_value
func.func @main(%write: i1) -> i1 {
  %w = ballast.get @w : !ballast.ref<i32>
  call @sometimes(%w, %write) : (!ballast.ref<i32>, i1) -> ()
  return %write : i1
}
