// RUN: ballast-opt %s --ballast-functionalize --split-input-file 2> %t | FileCheck %s
// RUN: FileCheck %s --check-prefix=REMARKS < %t

// It gets the call, through which it can write @w or restore @t.
// REMARKS: tags stay, because this external function can reach them
// REMARKS: @w stays a parameter, because an external function can reach the store
// CHECK: ballast.parameter @w
// CHECK: ballast.tag @t
// CHECK: call @kernel
// CHECK: ballast.read
ballast.parameter @other : tensor<2xf32>
ballast.parameter @w : tensor<2xf32>
ballast.tag @t covers [@other]
func.func private @kernel(!ballast.ref<2xf32>)
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %w = ballast.get @w : !ballast.ref<2xf32>
  %scratch = ballast.var %x : tensor<2xf32>
  call @kernel(%scratch) : (!ballast.ref<2xf32>) -> ()
  %now = ballast.read %w : tensor<2xf32>
  return %now : tensor<2xf32>
}

// -----

// This one gets nothing that leads to the store.
// CHECK-NOT: ballast.parameter
// CHECK: @main(%arg0: tensor<2xf32> {ballast.name = "w"})
ballast.parameter @w : tensor<2xf32>
func.func private @log(tensor<2xf32>)
func.func @main() {
  %w = ballast.get @w : !ballast.ref<2xf32>
  %now = ballast.read %w : tensor<2xf32>
  call @log(%now) : (tensor<2xf32>) -> ()
  return
}
