// RUN: ballast-run %s --json --input [0,1,2,3,4] --input 1 --input 2 --input 3 --input [8,9] \
// RUN:   | FileCheck %s --check-prefix=FORWARDS
// RUN: ballast-run %s --json --reference --input [0,1,2,3,4] --input 1 --input 2 --input 3 \
// RUN:   --input [8,9] | FileCheck %s --check-prefix=FORWARDS
// RUN: ballast-run %s --json %on_double --input [0,1,2,3,4] --input 1 --input 2 --input 3 \
// RUN:   --input [8,9] | FileCheck %s --check-prefix=FORWARDS
// FORWARDS{LITERAL}: "results":[[1.0, 4.0],[0.0, 8.0, 2.0, 3.0, 9.0]],"stats"
// RUN: ballast-run %s --json --input [0,1,2,3,4] --input 2 --input 2 --input=-2 --input [8,9] \
// RUN:   | FileCheck %s --check-prefix=BACKWARDS
// RUN: ballast-run %s --json --reference --input [0,1,2,3,4] --input 2 --input 2 --input=-2 \
// RUN:   --input [8,9] | FileCheck %s --check-prefix=BACKWARDS
// RUN: ballast-run %s --json %on_double --input [0,1,2,3,4] --input 2 --input 2 --input=-2 \
// RUN:   --input [8,9] | FileCheck %s --check-prefix=BACKWARDS
// BACKWARDS{LITERAL}: "results":[[2.0, 0.0],[9.0, 1.0, 8.0, 3.0, 4.0]],"stats"
// RUN: ballast-run %s --json --input [0,1] --input 2 --input 0 --input 5 --input [] \
// RUN:   | FileCheck %s --check-prefix=EMPTY
// RUN: ballast-run %s --json --reference --input [0,1] --input 2 --input 0 --input 5 --input [] \
// RUN:   | FileCheck %s --check-prefix=EMPTY
// EMPTY{LITERAL}: "results":[[],[0.0, 1.0]],"stats"
// RUN: not ballast-run %s --input [0,1,2,3] --input 1 --input 2 --input 3 --input [8,9] 2>&1 \
// RUN:   | FileCheck %s --check-prefix=BOUNDS
// RUN: not ballast-run %s --reference --input [0,1,2,3] --input 1 --input 2 --input 3 \
// RUN:   --input [8,9] 2>&1 | FileCheck %s --check-prefix=BOUNDS
// BOUNDS: error: {{.*}}slice is out of bounds
// RUN: not ballast-run %s --input [0,1] --input 0 --input 2 --input=-1 --input [8,9] 2>&1 \
// RUN:   | FileCheck %s --check-prefix=BOUNDS
// RUN: not ballast-run %s --input [0,1] --input=-1 --input 1 --input 1 --input [8] 2>&1 \
// RUN:   | FileCheck %s --check-prefix=BOUNDS

// Twice this stride wraps around to a small negative number.
// RUN: not ballast-run %s --input [0,1,2] --input 2 --input 3 --input 9223372036854775807 \
// RUN:   --input [7,8,9] 2>&1 | FileCheck %s --check-prefix=OVERFLOW
// RUN: not ballast-run %s --reference --input [0,1,2] --input 2 --input 3 \
// RUN:   --input 9223372036854775807 --input [7,8,9] 2>&1 | FileCheck %s --check-prefix=OVERFLOW
// OVERFLOW: error: {{.*}}slice is out of bounds
// RUN: not ballast-run %s --input [0,1] --input 0 --input 2 --input 0 --input [8,9] 2>&1 \
// RUN:   | FileCheck %s --check-prefix=ZERO
// RUN: not ballast-run %s --reference --input [0,1] --input 0 --input 2 --input 0 \
// RUN:   --input [8,9] 2>&1 | FileCheck %s --check-prefix=ZERO
// ZERO: error: {{.*}}stride {{is zero|0|of zero}}
// RUN: not ballast-run %s --input [0,1] --input 0 --input 2 --input 1 --input [8] 2>&1 \
// RUN:   | FileCheck %s --check-prefix=SHAPE
// RUN: not ballast-run %s --reference --input [0,1] --input 0 --input 2 --input 1 \
// RUN:   --input [8] 2>&1 | FileCheck %s --check-prefix=SHAPE
// SHAPE: error: {{.*}}shape of the value differs

func.func @main(%x: tensor<?xf32>, %offset: index, %size: index, %stride: index, %y: tensor<?xf32>)
    -> (tensor<?xf32>, tensor<?xf32>) {
  %r = ballast.var %x : tensor<?xf32>
  %view = ballast.slice %r[%offset] [%size] [%stride] : !ballast.ref<?xf32> to !ballast.ref<?xf32>
  %old = ballast.read %view : tensor<?xf32>
  ballast.inplace %view = %y : tensor<?xf32>
  %new = ballast.read %r : tensor<?xf32>
  return %old, %new : tensor<?xf32>, tensor<?xf32>
}
