// RUN: ballast-run %s --json --input 1 --input 9 | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json --reference --input 1 --input 9 | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json %on_double --input 1 --input 9 | FileCheck %s --check-prefix=VALUE
// VALUE{LITERAL}: "results":[[1.0, 9.0, 3.0],[[2.0]]],"stats"

func.func @main(%i: index, %x: tensor<f32>) -> (tensor<3xf32>, tensor<1x1xf32>) {
  %values = arith.constant dense<[1.0, 2.0, 3.0]> : tensor<3xf32>
  %r = ballast.var %values : tensor<3xf32>
  %s = ballast.var %x : tensor<f32>
  %element = ballast.slice %r[%i] [1] [1] : !ballast.ref<3xf32> to !ballast.ref<f32>
  ballast.swap %element, %s : tensor<f32>
  %grid = ballast.reshape %s : !ballast.ref<f32> to !ballast.ref<1x1xf32>
  %0 = ballast.read %r : tensor<3xf32>
  %1 = ballast.read %grid : tensor<1x1xf32>
  return %0, %1 : tensor<3xf32>, tensor<1x1xf32>
}
