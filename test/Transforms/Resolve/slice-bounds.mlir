// The root has room, but the operand does not.
// RUN: not ballast-run %s --entry inner --input [0,1,2,3] --input 2 2>&1 \
// RUN:   | FileCheck %s --check-prefix=INNER
// RUN: not ballast-run %s --reference --entry inner --input [0,1,2,3] --input 2 2>&1 \
// RUN:   | FileCheck %s --check-prefix=INNER
// INNER: error: {{.*}}slice is out of bounds
func.func @inner(%r: !ballast.ref<4xf32>, %i: index) -> tensor<1xf32> {
  %half = ballast.slice %r[0] [2] [1] : !ballast.ref<4xf32> to !ballast.ref<2xf32>
  %one = ballast.slice %half[%i] [1] [1] : !ballast.ref<2xf32> to !ballast.ref<1xf32>
  %value = ballast.read %one : tensor<1xf32>
  return %value : tensor<1xf32>
}

// A constant that is out of bounds is an error only on the path that uses it.
// RUN: ballast-run %s --json --entry constant --input [0,1,2,3] --input false \
// RUN:   | FileCheck %s --check-prefix=SKIPPED
// RUN: ballast-run %s --json --reference --entry constant --input [0,1,2,3] --input false \
// RUN:   | FileCheck %s --check-prefix=SKIPPED
// SKIPPED{LITERAL}: "results":[[0.0, 1.0, 2.0, 3.0]],"stats"
// RUN: not ballast-run %s --entry constant --input [0,1,2,3] --input true 2>&1 \
// RUN:   | FileCheck %s --check-prefix=TAKEN
// RUN: not ballast-run %s --reference --entry constant --input [0,1,2,3] --input true 2>&1 \
// RUN:   | FileCheck %s --check-prefix=TAKEN
// TAKEN: error: {{.*}}slice is out of bounds
func.func @constant(%r: !ballast.ref<4xf32>, %c: i1) -> tensor<4xf32> {
  %far = arith.constant 3 : index
  %nines = arith.constant dense<9.0> : tensor<2xf32>
  scf.if %c {
    %view = ballast.slice %r[%far] [2] [1] : !ballast.ref<4xf32> to !ballast.ref<2xf32>
    ballast.inplace %view = %nines : tensor<2xf32>
  }
  %now = ballast.read %r : tensor<4xf32>
  return %now : tensor<4xf32>
}
