// A parameter with no value is an error only on the paths that access it.
ballast.parameter @fixed : tensor<2xf32>
ballast.parameter @sized : tensor<?xf32>
ballast.tag @t covers [@fixed]

// RUN: ballast-run %s --json --entry read --input false | FileCheck %s --check-prefix=UNREAD
// RUN: ballast-run %s --json --reference --entry read --input false \
// RUN:   | FileCheck %s --check-prefix=UNREAD
// RUN: ballast-run %s --json %on_double --entry read --input false \
// RUN:   | FileCheck %s --check-prefix=UNREAD
// UNREAD{LITERAL}: "results":[[0.0, 0.0]],"stats"
// RUN: not ballast-run %s --entry read --input true 2>&1 | FileCheck %s --check-prefix=READ
// RUN: not ballast-run %s --reference --entry read --input true 2>&1 \
// RUN:   | FileCheck %s --check-prefix=READ
// RUN: not ballast-run %s %on_double --entry read --input true 2>&1 \
// RUN:   | FileCheck %s --check-prefix=READ
// READ: error: {{.*}}parameter 'fixed' has no value; give it an initial value
func.func @read(%c: i1) -> tensor<2xf32> {
  %r = ballast.get @fixed : !ballast.ref<2xf32>
  %value = scf.if %c -> tensor<2xf32> {
    %read = ballast.read %r : tensor<2xf32>
    scf.yield %read : tensor<2xf32>
  } else {
    %zeros = arith.constant dense<0.0> : tensor<2xf32>
    scf.yield %zeros : tensor<2xf32>
  }
  return %value : tensor<2xf32>
}

// The slice is not blamed for the size that is missing.
// RUN: ballast-run %s --json --entry write --input 0 | FileCheck %s --check-prefix=UNWRITTEN
// RUN: ballast-run %s --json --reference --entry write --input 0 \
// RUN:   | FileCheck %s --check-prefix=UNWRITTEN
// RUN: ballast-run %s --json %on_double --entry write --input 0 \
// RUN:   | FileCheck %s --check-prefix=UNWRITTEN
// UNWRITTEN: "results":[0],"stats"
// RUN: not ballast-run %s --entry write --input 1 2>&1 | FileCheck %s --check-prefix=WRITE
// RUN: not ballast-run %s --reference --entry write --input 1 2>&1 \
// RUN:   | FileCheck %s --check-prefix=WRITE
// WRITE: error: {{.*}}parameter 'sized' has no value
func.func @write(%n: index) -> index {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %ones = arith.constant dense<1.0> : tensor<2xf32>
  %r = ballast.get @sized : !ballast.ref<?xf32>
  scf.for %i = %c0 to %n step %c1 {
    %front = ballast.slice %r[0] [2] [1] : !ballast.ref<?xf32> to !ballast.ref<2xf32>
    ballast.inplace %front = %ones : tensor<2xf32>
  }
  %size = ballast.dim %r, 0 : !ballast.ref<?xf32>
  return %size : index
}

// RUN: not ballast-run %s --entry backup 2>&1 | FileCheck %s --check-prefix=BACKUP
// RUN: not ballast-run %s --reference --entry backup 2>&1 | FileCheck %s --check-prefix=BACKUP
// BACKUP: error: {{.*}}parameter 'fixed' has no value
func.func @backup() {
  ballast.backup @t
  return
}

// RUN: not ballast-run %s --entry returned 2>&1 | FileCheck %s --check-prefix=RETURN
// RUN: not ballast-run %s --reference --entry returned 2>&1 | FileCheck %s --check-prefix=RETURN
// RETURN: error: {{.*}}parameter 'sized' has no value
func.func @returned() -> !ballast.ref<?xf32> {
  %r = ballast.get @sized : !ballast.ref<?xf32>
  return %r : !ballast.ref<?xf32>
}
