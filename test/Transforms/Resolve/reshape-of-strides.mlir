// No stride gives the elements of these views in order.

// RUN: ballast-run %s --json --entry stepped --input [[1,2,3],[4,5,6]] --input 2 \
// RUN:   | FileCheck %s --check-prefix=STEPPED
// RUN: ballast-run %s --json --reference --entry stepped --input [[1,2,3],[4,5,6]] --input 2 \
// RUN:   | FileCheck %s --check-prefix=STEPPED
// RUN: ballast-run %s --json %on_double --entry stepped --input [[1,2,3],[4,5,6]] --input 2 \
// RUN:   | FileCheck %s --check-prefix=STEPPED
// STEPPED{LITERAL}: "results":[[1.0, 3.0, 4.0, 6.0]],"stats"
func.func @stepped(%r: !ballast.ref<2x3xf32>, %step: index) -> tensor<4xf32> {
  %corners = ballast.slice %r[0, 0] [2, 2] [1, %step]
      : !ballast.ref<2x3xf32> to !ballast.ref<2x2xf32>
  %flat = ballast.reshape %corners : !ballast.ref<2x2xf32> to !ballast.ref<4xf32>
  %value = ballast.read %flat : tensor<4xf32>
  return %value : tensor<4xf32>
}

// RUN: ballast-run %s --json --entry flipped --input [[1,2],[3,4]] \
// RUN:   | FileCheck %s --check-prefix=FLIPPED
// RUN: ballast-run %s --json --reference --entry flipped --input [[1,2],[3,4]] \
// RUN:   | FileCheck %s --check-prefix=FLIPPED
// RUN: ballast-run %s --json %on_double --entry flipped --input [[1,2],[3,4]] \
// RUN:   | FileCheck %s --check-prefix=FLIPPED
// FLIPPED{LITERAL}: "results":[[3.0, 4.0, 1.0, 2.0]],"stats"
func.func @flipped(%r: !ballast.ref<2x2xf32>) -> tensor<4xf32> {
  %flipped = ballast.slice %r[1, 0] [2, 2] [-1, 1] : !ballast.ref<2x2xf32> to !ballast.ref<2x2xf32>
  %flat = ballast.reshape %flipped : !ballast.ref<2x2xf32> to !ballast.ref<4xf32>
  %value = ballast.read %flat : tensor<4xf32>
  return %value : tensor<4xf32>
}
