// RUN: ballast-opt %s --ballast-parallelize-loops --split-input-file | FileCheck %s

// Dense ops of any shape share one function, with one address for a buffer that is both input and
// output.
// CHECK-LABEL: func @shapes
// CHECK-COUNT-3: constant @ballast.task.0
// CHECK: call @ballastRunTasks
// CHECK-LABEL: func private @ballast.task.0
// CHECK-COUNT-2: llvm.getelementptr
// CHECK-NOT: llvm.getelementptr
// CHECK: math.sqrt
// CHECK-NOT: @ballast.task.1
func.func @shapes(%a: memref<5000xf32>, %b: memref<100x1x300xf32>, %c: memref<?x?xf32>) {
  linalg.sqrt ins(%a : memref<5000xf32>) outs(%a : memref<5000xf32>)
  linalg.sqrt ins(%b : memref<100x1x300xf32>) outs(%b : memref<100x1x300xf32>)
  linalg.sqrt ins(%c : memref<?x?xf32>) outs(%c : memref<?x?xf32>)
  return
}

// -----

// A small op stays, and so does one whose body may fail.
// CHECK-LABEL: func @left_alone
// CHECK: linalg.sqrt
// CHECK: linalg.map
// CHECK-NOT: ballastRunTasks
func.func @left_alone(%small: memref<4095xf32>, %flags: memref<5000xi1>) {
  linalg.sqrt ins(%small : memref<4095xf32>) outs(%small : memref<4095xf32>)
  linalg.map ins(%flags : memref<5000xi1>) outs(%flags : memref<5000xi1>) (%flag: i1, %old: i1) {
    cf.assert %flag, "unset"
    linalg.yield %flag : i1
  }
  return
}
