ballast.parameter @w : tensor<2xf32> = dense<1.0>
ballast.tag @t
ballast.tag @u

// The first error is the one reported, with its own line, and the caller goes no further.
func.func private @inner(%holds: i1) -> tensor<2xf32> {
  // CALLEE: error: {{.*}}errors.mlir:[[@LINE+1]]:3: the loss is not finite
  cf.assert %holds, "the loss is not finite"
  %zeros = arith.constant dense<0.0> : tensor<2xf32>
  return %zeros : tensor<2xf32>
}

func.func private @outer(%holds: i1) -> tensor<2xf32> {
  %value = call @inner(%holds) : (i1) -> tensor<2xf32>
  ballast.restore @t
  return %value : tensor<2xf32>
}

// RUN: not ballast-run %s --entry callee --input false 2>&1 | FileCheck %s --check-prefix=CALLEE
// RUN: not ballast-run %s --entry callee --input false --reference 2>&1 \
// RUN:   | FileCheck %s --check-prefix=CALLEE
// RUN: not ballast-run %s --entry callee --input true 2>&1 | FileCheck %s --check-prefix=EMPTY
// RUN: not ballast-run %s --reference --entry callee --input true 2>&1 \
// RUN:   | FileCheck %s --check-prefix=EMPTY
// RUN: not ballast-run %s %on_double --entry callee --input true 2>&1 \
// RUN:   | FileCheck %s --check-prefix=EMPTY
// EMPTY: error: {{.*}}restore of tag 't', which holds no backup
func.func @callee(%holds: i1) -> tensor<2xf32> {
  %value = call @outer(%holds) : (i1) -> tensor<2xf32>
  %sum = arith.addf %value, %value : tensor<2xf32>
  return %sum : tensor<2xf32>
}

// RUN: not ballast-run %s --entry dropped 2>&1 | FileCheck %s --check-prefix=DROPPED
// RUN: not ballast-run %s --reference --entry dropped 2>&1 | FileCheck %s --check-prefix=DROPPED
// DROPPED: error: {{.*}}peek of tag 't', which holds no backup
func.func @dropped() -> tensor<2xf32> {
  ballast.backup @t
  ballast.drop @t
  %saved = ballast.peek @t, @w : tensor<2xf32>
  return %saved : tensor<2xf32>
}

// Tags outlive calls, so only the second call fails, and no results are printed.
// RUN: not ballast-run %s --entry once --repeat 2 --json > %t
// RUN: count 0 < %t
// RUN: ballast-run %s --json --entry once | FileCheck %s --check-prefix=FIRST
// RUN: ballast-run %s --json --reference --entry once | FileCheck %s --check-prefix=FIRST
// FIRST: "results":[false],"stats"
func.func @once() -> i1 {
  %full = ballast.has_backup @t
  scf.if %full {
    ballast.copy @u to @t
  }
  ballast.backup @t
  return %full : i1
}
