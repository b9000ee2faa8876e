// RUN: ballast-run %s --json --input 2 --input [] | FileCheck %s --check-prefix=AT_END
// RUN: ballast-run %s --json --reference --input 2 --input [] | FileCheck %s --check-prefix=AT_END
// RUN: ballast-run %s --json %on_double --input 2 --input [] | FileCheck %s --check-prefix=AT_END
// AT_END{LITERAL}: "results":[[1.0, 2.0],[[], [], []]],"stats"
// RUN: not ballast-run %s --input 3 --input [] 2>&1 | FileCheck %s --check-prefix=PAST_END
// RUN: not ballast-run %s --reference --input 3 --input [] 2>&1 \
// RUN:   | FileCheck %s --check-prefix=PAST_END
// PAST_END: error: {{.*}}slice is out of bounds

// An empty range may start at the end of a dimension, but not past it.
func.func @main(%i: index, %nothing: tensor<0xf32>) -> (tensor<2xf32>, tensor<3x0xf32>) {
  %values = arith.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %r = ballast.var %values : tensor<2xf32>
  %none = ballast.slice %r[%i] [0] [1] : !ballast.ref<2xf32> to !ballast.ref<0xf32>
  ballast.inplace %none = %nothing : tensor<0xf32>
  %rows = ballast.reshape %none : !ballast.ref<0xf32> to !ballast.ref<3x0xf32>
  %0 = ballast.read %r : tensor<2xf32>
  %1 = ballast.read %rows : tensor<3x0xf32>
  return %0, %1 : tensor<2xf32>, tensor<3x0xf32>
}
