// RUN: ballast-run %s --json --input [5,6] | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json --reference --input [5,6] | FileCheck %s --check-prefix=VALUE
// VALUE{LITERAL}: "results":[[5.0, 6.0],[1.0, 1.0]],"stats"

// A write by one name shows by the other, and a tag with no `covers` holds what was captured.
ballast.tag @t

func.func @main(%x: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>) {
  %head = ballast.capture "head" {id = 1} : !ballast.ref<2xf32>
  %embed = ballast.capture "embed" {id = 1, init = dense<1.0> : tensor<2xf32>} : !ballast.ref<2xf32>
  ballast.backup @t
  ballast.inplace %head = %x : tensor<2xf32>
  %written = ballast.read %embed : tensor<2xf32>
  ballast.restore @t
  %restored = ballast.read %head : tensor<2xf32>
  return %written, %restored : tensor<2xf32>, tensor<2xf32>
}
