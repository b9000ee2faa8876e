// RUN: ballast-opt %s --ballast-resolve-inplace | FileCheck %s --implicit-check-not=ballast
// RUN: ballast-run %s --json --input [[0,1,2],[3,4,5]] --input [7,8,9] \
// RUN:   | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json --reference --input [[0,1,2],[3,4,5]] --input [7,8,9] \
// RUN:   | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json %on_double --input [[0,1,2],[3,4,5]] --input [7,8,9] \
// RUN:   | FileCheck %s --check-prefix=VALUE
// VALUE{LITERAL}: "results":[[[0.0, 1.0, 2.0], [7.0, 8.0, 9.0]],[3.0, 4.0, 5.0],[1.0, 8.0]],"stats"

// The transpose flattens to 0 3 1 4 2 5, so every second element of it is the last row. A view
// taken before the write sees it.
// CHECK-NOT: linalg.transpose
// CHECK: tensor.insert_slice %arg1 into %arg0[1, 0] [1, 3] [1, 1]
func.func @main(%x: tensor<2x3xf32>, %y: tensor<3xf32>)
    -> (tensor<2x3xf32>, tensor<3xf32>, tensor<2xf32>) {
  %r = ballast.var %x : tensor<2x3xf32>
  %column = ballast.slice %r[0, 1] [2, 1] [1, 1] : !ballast.ref<2x3xf32> to !ballast.ref<2xf32>
  %t = ballast.transpose %r [1, 0] : !ballast.ref<2x3xf32> to !ballast.ref<3x2xf32>
  %flat = ballast.reshape %t : !ballast.ref<3x2xf32> to !ballast.ref<6xf32>
  %odd = ballast.slice %flat[1] [3] [2] : !ballast.ref<6xf32> to !ballast.ref<3xf32>
  %old = ballast.read %odd : tensor<3xf32>
  ballast.inplace %odd = %y : tensor<3xf32>
  %whole = ballast.read %r : tensor<2x3xf32>
  %seen = ballast.read %column : tensor<2xf32>
  return %whole, %old, %seen : tensor<2x3xf32>, tensor<3xf32>, tensor<2xf32>
}
