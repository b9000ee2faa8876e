// Each write reads what it overwrites, in another order.

// RUN: ballast-run %s --json --entry transposed --input [[1,2],[3,4]] \
// RUN:   | FileCheck %s --check-prefix=TRANSPOSED
// RUN: ballast-run %s --json --reference --entry transposed --input [[1,2],[3,4]] \
// RUN:   | FileCheck %s --check-prefix=TRANSPOSED
// RUN: ballast-run %s --json %on_double --entry transposed --input [[1,2],[3,4]] \
// RUN:   | FileCheck %s --check-prefix=TRANSPOSED
// TRANSPOSED{LITERAL}: "results":[[[1.0, 3.0], [2.0, 4.0]]],"stats"
func.func @transposed(%r: !ballast.ref<2x2xf32>) -> tensor<2x2xf32> {
  %t = ballast.transpose %r [1, 0] : !ballast.ref<2x2xf32> to !ballast.ref<2x2xf32>
  %value = ballast.read %r : tensor<2x2xf32>
  ballast.inplace %t = %value : tensor<2x2xf32>
  %now = ballast.read %r : tensor<2x2xf32>
  return %now : tensor<2x2xf32>
}

// RUN: ballast-run %s --json --entry reversed --input [1,2,3,4] --repeat 2 \
// RUN:   | FileCheck %s --check-prefix=REVERSED
// RUN: ballast-run %s --json --reference --entry reversed --input [1,2,3,4] --repeat 2 \
// RUN:   | FileCheck %s --check-prefix=REVERSED
// RUN: ballast-run %s --json %on_double --entry reversed --input [1,2,3,4] --repeat 2 \
// RUN:   | FileCheck %s --check-prefix=REVERSED
// REVERSED{LITERAL}: "results":[[4.0, 3.0, 2.0, 1.0]],"stats"
func.func @reversed(%r: !ballast.ref<4xf32>) -> tensor<4xf32> {
  %before = ballast.read %r : tensor<4xf32>
  %backwards = ballast.slice %r[3] [4] [-1] : !ballast.ref<4xf32> to !ballast.ref<4xf32>
  %value = ballast.read %backwards : tensor<4xf32>
  ballast.inplace %r = %value : tensor<4xf32>
  return %before : tensor<4xf32>
}

// RUN: ballast-run %s --json --entry mirrored --input [1,2,3,4] \
// RUN:   | FileCheck %s --check-prefix=MIRRORED
// RUN: ballast-run %s --json --reference --entry mirrored --input [1,2,3,4] \
// RUN:   | FileCheck %s --check-prefix=MIRRORED
// RUN: ballast-run %s --json %on_double --entry mirrored --input [1,2,3,4] \
// RUN:   | FileCheck %s --check-prefix=MIRRORED
// MIRRORED{LITERAL}: "results":[[4.0, 3.0, 2.0, 1.0]],"stats"
func.func @mirrored(%r: !ballast.ref<4xf32>) -> tensor<4xf32> {
  %backwards = ballast.slice %r[3] [4] [-1] : !ballast.ref<4xf32> to !ballast.ref<4xf32>
  %value = ballast.read %r : tensor<4xf32>
  ballast.inplace %backwards = %value : tensor<4xf32>
  %now = ballast.read %r : tensor<4xf32>
  return %now : tensor<4xf32>
}

// RUN: ballast-run %s --json --entry shifted --input [1,0,2,0,3,0,4] \
// RUN:   | FileCheck %s --check-prefix=SHIFTED
// RUN: ballast-run %s --json --reference --entry shifted --input [1,0,2,0,3,0,4] \
// RUN:   | FileCheck %s --check-prefix=SHIFTED
// RUN: ballast-run %s --json %on_double --entry shifted --input [1,0,2,0,3,0,4] \
// RUN:   | FileCheck %s --check-prefix=SHIFTED
// SHIFTED{LITERAL}: "results":[[1.0, 0.0, 1.0, 0.0, 2.0, 0.0, 3.0]],"stats"
func.func @shifted(%r: !ballast.ref<7xf32>) -> tensor<7xf32> {
  %low = ballast.slice %r[0] [3] [2] : !ballast.ref<7xf32> to !ballast.ref<3xf32>
  %high = ballast.slice %r[2] [3] [2] : !ballast.ref<7xf32> to !ballast.ref<3xf32>
  %value = ballast.read %low : tensor<3xf32>
  ballast.inplace %high = %value : tensor<3xf32>
  %now = ballast.read %r : tensor<7xf32>
  return %now : tensor<7xf32>
}
