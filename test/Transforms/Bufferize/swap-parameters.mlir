// RUN: ballast-opt %s --ballast-bufferize --verify-diagnostics -o /dev/null
// RUN: ballast-run %s --json --repeat 2 | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json --reference --repeat 2 | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json %on_double --repeat 2 | FileCheck %s --check-prefix=VALUE
// VALUE{LITERAL}: "results":[[3.0, 4.0],[1.0, 2.0]],"stats"

// What was read before a swap stays as it was.
ballast.parameter @a : tensor<2xf32> = dense<[1.0, 2.0]>
ballast.parameter @b : tensor<2xf32> = dense<[3.0, 4.0]>

func.func @main() -> (tensor<2xf32>, tensor<2xf32>) {
  %a = ballast.get @a : !ballast.ref<2xf32>
  %b = ballast.get @b : !ballast.ref<2xf32>
  // expected-remark @below {{is copied out of parameter @a, because it is returned}}
  %0 = ballast.read %a : tensor<2xf32>
  // expected-remark @below {{is copied out of parameter @b, because it is returned}}
  %1 = ballast.read %b : tensor<2xf32>
  ballast.swap %a, %b : tensor<2xf32>
  return %0, %1 : tensor<2xf32>, tensor<2xf32>
}
