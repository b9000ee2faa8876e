// RUN: ballast-run %s --json --input [1,2] --input [3,4] | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json --reference --input [1,2] --input [3,4] \
// RUN:   | FileCheck %s --check-prefix=VALUE
// VALUE{LITERAL}: "results":[[3.0, 4.0],[1.0, 2.0],[1.0, 2.0]],"stats"

// One tensor in three storages does not tie them, and writing it again closes no cycle.
func.func @main(%x: tensor<2xf32>, %y: tensor<2xf32>)
    -> (tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) {
  %a = ballast.var %x : tensor<2xf32>
  %b = ballast.var %x : tensor<2xf32>
  %c = ballast.var %x : tensor<2xf32>
  ballast.inplace %a = %y : tensor<2xf32>
  ballast.inplace %c = %y : tensor<2xf32>
  ballast.inplace %c = %x : tensor<2xf32>
  %0 = ballast.read %a : tensor<2xf32>
  %1 = ballast.read %b : tensor<2xf32>
  %2 = ballast.read %c : tensor<2xf32>
  return %0, %1, %2 : tensor<2xf32>, tensor<2xf32>, tensor<2xf32>
}
