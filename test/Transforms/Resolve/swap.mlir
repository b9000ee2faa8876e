// RUN: ballast-opt %s --ballast-resolve-inplace | FileCheck %s

// RUN: ballast-run %s --json --entry whole --input [1,2] --input [3,4] \
// RUN:   | FileCheck %s --check-prefix=WHOLE
// RUN: ballast-run %s --json --reference --entry whole --input [1,2] --input [3,4] \
// RUN:   | FileCheck %s --check-prefix=WHOLE
// WHOLE{LITERAL}: "results":[[3.0, 4.0],[1.0, 2.0]],"stats"
// CHECK: @whole(%[[X:.*]]: tensor<2xf32>, %[[Y:.*]]: tensor<2xf32>)
// CHECK-NEXT: return %[[Y]], %[[X]]
func.func @whole(%x: tensor<2xf32>, %y: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>) {
  %a = ballast.var %x : tensor<2xf32>
  %b = ballast.var %y : tensor<2xf32>
  ballast.swap %a, %b : tensor<2xf32>
  %0 = ballast.read %a : tensor<2xf32>
  %1 = ballast.read %b : tensor<2xf32>
  return %0, %1 : tensor<2xf32>, tensor<2xf32>
}

// Where the two overlap, the second is written last.
// RUN: ballast-run %s --json --entry overlapping --input [1,2,3] \
// RUN:   | FileCheck %s --check-prefix=OVERLAP
// RUN: ballast-run %s --json --reference --entry overlapping --input [1,2,3] \
// RUN:   | FileCheck %s --check-prefix=OVERLAP
// RUN: ballast-run %s --json %on_double --entry overlapping --input [1,2,3] \
// RUN:   | FileCheck %s --check-prefix=OVERLAP
// OVERLAP{LITERAL}: "results":[[2.0, 1.0, 2.0]],"stats"
func.func @overlapping(%r: !ballast.ref<3xf32>) -> tensor<3xf32> {
  %low = ballast.slice %r[0] [2] [1] : !ballast.ref<3xf32> to !ballast.ref<2xf32>
  %high = ballast.slice %r[1] [2] [1] : !ballast.ref<3xf32> to !ballast.ref<2xf32>
  ballast.swap %low, %high : tensor<2xf32>
  %now = ballast.read %r : tensor<3xf32>
  return %now : tensor<3xf32>
}

// RUN: not ballast-run %s --entry dynamic --input [1,2] --input [3] 2>&1 \
// RUN:   | FileCheck %s --check-prefix=SHAPES
// RUN: not ballast-run %s --reference --entry dynamic --input [1,2] --input [3] 2>&1 \
// RUN:   | FileCheck %s --check-prefix=SHAPES
// SHAPES: error: {{.*}}shape of the value differs
func.func @dynamic(%a: !ballast.ref<?xf32>, %b: !ballast.ref<?xf32>) {
  ballast.swap %a, %b : tensor<?xf32>
  return
}
