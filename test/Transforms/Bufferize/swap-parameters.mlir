// RUN: ballast-opt %s --ballast-bufferize 2>&1 -o /dev/null | FileCheck %s
// RUN: ballast-run %s --json --repeat 2 | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json --reference --repeat 2 | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json %on_double --repeat 2 | FileCheck %s --check-prefix=VALUE
// VALUE{LITERAL}: "results":[[3.0, 4.0],[1.0, 2.0]],"stats"

// CHECK: remark: a 'tensor<2xf32>' is copied out of parameter @{{a|b}}, because it is needed after a new value is stored there
ballast.parameter @a : tensor<2xf32> = dense<[1.0, 2.0]>
ballast.parameter @b : tensor<2xf32> = dense<[3.0, 4.0]>

func.func @main() -> (tensor<2xf32>, tensor<2xf32>) {
  %a = ballast.get @a : !ballast.ref<2xf32>
  %b = ballast.get @b : !ballast.ref<2xf32>
  %0 = ballast.read %a : tensor<2xf32>
  %1 = ballast.read %b : tensor<2xf32>
  ballast.swap %a, %b : tensor<2xf32>
  return %0, %1 : tensor<2xf32>, tensor<2xf32>
}
