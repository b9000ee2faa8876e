// RUN: ballast-opt %s --ballast-record-parameters | FileCheck %s
// RUN: ballast-opt %s --ballast-functionalize | FileCheck %s --check-prefix=PURE
// PURE-NOT: ballast.view

// CHECK: ballast.view @k of @qkv [16]
ballast.parameter @qkv : tensor<12x4xf32> attributes {aliases = ["fused"]}
ballast.view @k of @fused [16] [4, 4] [4, 1] : tensor<4x4xf32>
ballast.view @columns of @qkv [1] [2, 12] [2, 4] : tensor<2x12xf32>
ballast.view @heads of @qkv [0] [3, 2, 8] [16, 8, 1] : tensor<3x2x8xf32>
ballast.view @across of @qkv [3] [2, 3] [3, 1] : tensor<2x3xf32>
ballast.view @windows of @qkv [0] [3, 2] [1, 1] : tensor<3x2xf32>

// CHECK: %[[W:.*]] = ballast.get @qkv
// CHECK-NEXT: ballast.slice %[[W]][4, 0] [4, 4] [1, 1]
// CHECK-NEXT: ballast.get
// CHECK-NEXT: ballast.slice %{{.*}}[0, 1] [12, 2] [1, 2]
// CHECK-NEXT: ballast.transpose %{{.*}} [1, 0]
// CHECK-NEXT: ballast.get
// CHECK-NEXT: ballast.reshape {{.*}} to !ballast.ref<3x2x8xf32>
// CHECK-NEXT: ballast.get
// CHECK-NEXT: ballast.reshape {{.*}} to !ballast.ref<48xf32>
// CHECK-NEXT: ballast.slice %{{.*}}[3] [6] [1]
// CHECK-NEXT: ballast.reshape {{.*}} to !ballast.ref<2x3xf32>
// CHECK-NEXT: ballast.get
// CHECK-NEXT: ballast.strided %{{.*}}[0] [3, 2] [1, 1]
func.func @main() {
  %0 = ballast.capture "k" {id = 1} : !ballast.ref<4x4xf32>
  %1 = ballast.get @columns : !ballast.ref<2x12xf32>
  %2 = ballast.get @heads : !ballast.ref<3x2x8xf32>
  %3 = ballast.get @across : !ballast.ref<2x3xf32>
  %4 = ballast.get @windows : !ballast.ref<3x2xf32>
  return
}
