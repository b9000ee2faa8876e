// RUN: ballast-opt %s --ballast-functionalize | FileCheck %s
// RUN: ballast-opt %s --ballast-resolve-inplace | ballast-run - --input 4 | FileCheck %s --check-prefix=VALUE
// RUN: ballast-opt %s --ballast-resolve-inplace | not ballast-run - --input 1 2>&1 \
// RUN:   | FileCheck %s --check-prefix=ERROR

// The check of the offset leaves the step static, which back ends such as IREE need.
// CHECK: tensor.extract_slice {{.*}} [3] [-1]
// VALUE: [4, 3, 2]
// ERROR: slice is out of bounds
ballast.parameter @w : tensor<6xi32> = dense<[0, 1, 2, 3, 4, 5]>
func.func @main(%i: index) -> tensor<3xi32> {
  %w = ballast.get @w : !ballast.ref<6xi32>
  %backwards = ballast.slice %w[%i] [3] [-1] : !ballast.ref<6xi32> to !ballast.ref<3xi32>
  %value = ballast.read %backwards : tensor<3xi32>
  return %value : tensor<3xi32>
}
