// RUN: ballast-run %s --json --input true | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json --reference --input true | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json %on_double --input true | FileCheck %s --check-prefix=VALUE
// VALUE{LITERAL}: "results":[[[1, 3], [2, 4]]],"stats"
// RUN: ballast-run %s --json --input false | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json --reference --input false | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json %on_double --input false | FileCheck %s --check-prefix=VALUE

// RUN: ballast-opt %s --ballast-resolve-inplace -o %t.mlir
// RUN: ballast-run %t.mlir --json --input true | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %t.mlir --json --input false | FileCheck %s --check-prefix=VALUE

// The strided view names the same elements, but makes the choice's strides a run-time matter.
ballast.parameter @w : tensor<2x2xi32> = dense<[[1, 2], [3, 4]]>

func.func @main(%whole: i1) -> tensor<2x2xi32> {
  %zero = arith.constant 0 : index
  %w = ballast.get @w : !ballast.ref<2x2xi32>
  %same = ballast.strided %w[%zero] [2, 2] [2, 1] : !ballast.ref<2x2xi32> to !ballast.ref<2x2xi32>
  %chosen = arith.select %whole, %w, %same : !ballast.ref<2x2xi32>
  %transposed = ballast.transpose %chosen [1, 0] : !ballast.ref<2x2xi32> to !ballast.ref<2x2xi32>
  %value = ballast.read %transposed : tensor<2x2xi32>
  return %value : tensor<2x2xi32>
}
