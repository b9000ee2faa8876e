// Host code that touches device memory crashes on this double, and its kernels do nothing.
// RUN: env CUDA_DOUBLE_OPAQUE=1 ballast-run %s --device cuda --cuda-library %cuda_double \
// RUN:   --json --input [10,20,30] --input 3 | FileCheck %s
// CHECK: "results":{{\[\[}}1, 2, 3, 14, 25]]

ballast.parameter @w : tensor<5xi32> = dense<[1, 2, 3, 4, 5]>

func.func @main(%g: tensor<3xi32>, %at: index) -> tensor<5xi32> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0 : i32
  %w = ballast.get @w : !ballast.ref<5xi32>
  %old = ballast.read %w : tensor<5xi32>
  %a = vector.transfer_read %old[%at], %zero : tensor<5xi32>, vector<4xi32>
  %b = vector.transfer_read %g[%c0], %zero : tensor<3xi32>, vector<4xi32>
  %sum = arith.addi %a, %b : vector<4xi32>
  %new = vector.transfer_write %sum, %old[%at] : vector<4xi32>, tensor<5xi32>
  ballast.inplace %w = %new : tensor<5xi32>
  return %new : tensor<5xi32>
}
