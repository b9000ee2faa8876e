// RUN: ballast-opt %s --ballast-resolve-inplace | FileCheck %s --implicit-check-not=ballast.inplace
// RUN: ballast-run %s --json --input [1,2,3] --input [9] --repeat 2 \
// RUN:   | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json --reference --input [1,2,3] --input [9] --repeat 2 \
// RUN:   | FileCheck %s --check-prefix=VALUE
// VALUE{LITERAL}: "results":[[1.0, 9.0, 3.0]],"stats"

// The write through a view becomes one of the whole argument, which the next call sees.
// CHECK: @main(%[[TARGET:.*]]: !ballast.ref<3xf32>, %{{.*}}: !ballast.ref<1xf32>)
// CHECK: %[[NEW:.*]] = tensor.insert_slice
// CHECK-NEXT: ballast.inplace %[[TARGET]] = %[[NEW]]
func.func @main(%target: !ballast.ref<3xf32>, %source: !ballast.ref<1xf32>) -> tensor<3xf32> {
  %before = ballast.read %target : tensor<3xf32>
  %middle = ballast.slice %target[1] [1] [1] : !ballast.ref<3xf32> to !ballast.ref<1xf32>
  %value = ballast.read %source : tensor<1xf32>
  ballast.inplace %middle = %value : tensor<1xf32>
  return %before : tensor<3xf32>
}
