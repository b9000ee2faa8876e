// RUN: ballast-run %s --json --input false | FileCheck %s --check-prefix=SKIPPED
// RUN: ballast-run %s --json --reference --input false | FileCheck %s --check-prefix=SKIPPED
// SKIPPED{LITERAL}: "results":[[1.0, 2.0, 3.0, 4.0]],"stats"
// RUN: not ballast-run %s --input true 2>&1 | FileCheck %s --check-prefix=TAKEN
// RUN: not ballast-run %s --reference --input true 2>&1 | FileCheck %s --check-prefix=TAKEN
// TAKEN: error: {{.*}}shape of the value differs

// Folding makes both sizes static. That they differ is still an error only if the write runs.
func.func @main(%c: i1) -> tensor<4xf32> {
  %c2 = arith.constant 2 : index
  %four = arith.constant dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>
  %three = arith.constant dense<9.0> : tensor<3xf32>
  %dynamic = tensor.cast %three : tensor<3xf32> to tensor<?xf32>
  %r = ballast.var %four : tensor<4xf32>
  scf.if %c {
    %view = ballast.slice %r[2] [%c2] [1] : !ballast.ref<4xf32> to !ballast.ref<?xf32>
    ballast.inplace %view = %dynamic : tensor<?xf32>
  }
  %now = ballast.read %r : tensor<4xf32>
  return %now : tensor<4xf32>
}
