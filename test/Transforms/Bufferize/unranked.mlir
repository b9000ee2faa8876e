// RUN: ballast-run %s | FileCheck %s
// RUN: ballast-run %s --reference | FileCheck %s
// CHECK: result 0: I32[2] = [2, 3]

// The old value outlives a write while its rank is hidden.
ballast.parameter @w : tensor<2xi32> = dense<[2, 3]>

func.func private @show(%any: tensor<*xi32>) -> tensor<2xi32> {
  %ranked = tensor.cast %any : tensor<*xi32> to tensor<2xi32>
  return %ranked : tensor<2xi32>
}

func.func @main() -> tensor<2xi32> {
  %w = ballast.get @w : !ballast.ref<2xi32>
  %old = ballast.read %w : tensor<2xi32>
  %any = tensor.cast %old : tensor<2xi32> to tensor<*xi32>
  %new = arith.muli %old, %old : tensor<2xi32>
  ballast.inplace %w = %new : tensor<2xi32>
  %shown = call @show(%any) : (tensor<*xi32>) -> tensor<2xi32>
  return %shown : tensor<2xi32>
}
