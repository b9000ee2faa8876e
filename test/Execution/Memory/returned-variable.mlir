// RUN: ballast-run %s --json --input [1,2,3] --input [4,5,6] --repeat 2 \
// RUN:   | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json --reference --input [1,2,3] --input [4,5,6] --repeat 2 \
// RUN:   | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json %on_double --input [1,2,3] --input [4,5,6] --repeat 2 \
// RUN:   | FileCheck %s --check-prefix=VALUE
// VALUE{LITERAL}: "results":[[2.0, 3.0],[5.0, 6.0]],"stats"

// A view keeps its variable alive after the function that made it has returned.
func.func private @tail(%x: tensor<3xf32>) -> !ballast.ref<2xf32> {
  %r = ballast.var %x : tensor<3xf32>
  %tail = ballast.slice %r[1] [2] [1] : !ballast.ref<3xf32> to !ballast.ref<2xf32>
  return %tail : !ballast.ref<2xf32>
}

func.func @main(%x: tensor<3xf32>, %y: tensor<3xf32>)
    -> (!ballast.ref<2xf32>, !ballast.ref<2xf32>) {
  %0 = call @tail(%x) : (tensor<3xf32>) -> !ballast.ref<2xf32>
  %1 = call @tail(%y) : (tensor<3xf32>) -> !ballast.ref<2xf32>
  return %0, %1 : !ballast.ref<2xf32>, !ballast.ref<2xf32>
}
