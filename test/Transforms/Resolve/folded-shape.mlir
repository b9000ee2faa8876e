// RUN: ballast-run %s --json --input false | FileCheck %s --check-prefix=SKIPPED
// RUN: ballast-run %s --json --reference --input false | FileCheck %s --check-prefix=SKIPPED
// SKIPPED{LITERAL}: "results":[[1.0, 2.0]],"stats"
// RUN: not ballast-run %s --input true 2>&1 | FileCheck %s --check-prefix=TAKEN
// RUN: not ballast-run %s --reference --input true 2>&1 | FileCheck %s --check-prefix=TAKEN
// TAKEN: error: {{.*}}slice is out of bounds

// The size is known to the pass but not to the verifier, so the slice still needs its check.
func.func @main(%c: i1) -> tensor<?xf32> {
  %two = arith.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %three = arith.constant dense<9.0> : tensor<3xf32>
  %dynamic = tensor.cast %two : tensor<2xf32> to tensor<?xf32>
  %r = ballast.var %dynamic : tensor<?xf32>
  scf.if %c {
    %view = ballast.slice %r[0] [3] [1] : !ballast.ref<?xf32> to !ballast.ref<3xf32>
    ballast.inplace %view = %three : tensor<3xf32>
  }
  %now = ballast.read %r : tensor<?xf32>
  return %now : tensor<?xf32>
}
