// A failed check in a kernel sets a flag. It never traps, which would end the CUDA context.
// RUN: ballast-opt %s --ballast-cuda-pipeline | %python %S/../../Pipelines/Inputs/extract_ptx.py > %t.ptx
// RUN: FileCheck %s --implicit-check-not=trap --implicit-check-not=assertfail < %t.ptx
// kernel-assembles.test gives the same PTX to the assembler.
// CHECK: .entry kernel_0

// The host reaches the flag only by copies.
// RUN: env CUDA_DOUBLE_OPAQUE=1 ballast-run %s --device cuda --cuda-library %cuda_double \
// RUN:   --input [0,1] | FileCheck %s --check-prefix=OPAQUE
// OPAQUE: result 0

// Each check has a number of its own in the flag.
// RUN: ballast-run %s %on_double --input [0,1] | FileCheck %s --check-prefix=RIGHT
// RUN: not ballast-run %s %on_double --input [0,-1] 2>&1 | FileCheck %s --check-prefix=OWN
// RUN: not ballast-run %s %on_double --input [0,100000000000] 2>&1 | FileCheck %s --check-prefix=INDEX
// RUN: not ballast-run %s %on_double --input [2,0] 2>&1 | FileCheck %s --check-prefix=ZERO
// The first element that fails gives the error, in whichever order threads run.
// RUN: not ballast-run %s %on_double --input [2,-1] 2>&1 | FileCheck %s --check-prefix=ZERO
// RUN: not ballast-run %s %on_double --input [-1,2] 2>&1 | FileCheck %s --check-prefix=OWN
// RIGHT: result 0: I32[2] = [6, 4]
func.func @main(%rows: tensor<2xi64>) -> tensor<2xi32> {
  %table = arith.constant dense<[2, 3, 0]> : tensor<3xi32>
  %zero = arith.constant 0 : i64
  %dozen = arith.constant 12 : i32
  %room = tensor.empty() : tensor<2xi32>
  %shares = linalg.map ins(%rows : tensor<2xi64>) outs(%room : tensor<2xi32>) (%row: i64, %init: i32) {
    %counts = arith.cmpi sge, %row, %zero : i64
    // OWN: kernel.mlir:[[@LINE+1]]:{{.*}}a row is negative
    cf.assert %counts, "a row is negative"
    %at = arith.index_cast %row : i64 to index
    // INDEX: kernel.mlir:[[@LINE+1]]:{{.*}}index is out of bounds
    %count = tensor.extract %table[%at] : tensor<3xi32>
    // ZERO: kernel.mlir:[[@LINE+1]]:{{.*}}integer division by zero
    %share = arith.divui %dozen, %count : i32
    linalg.yield %share : i32
  }
  return %shares : tensor<2xi32>
}
