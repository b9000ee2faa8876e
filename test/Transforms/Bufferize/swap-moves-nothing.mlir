// RUN: ballast-opt %s --ballast-bufferize --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=alloc --implicit-check-not=copy

// Resolution leaves two writes, in which the swap is recognised again.
// RUN: ballast-opt %s --ballast-resolve-inplace -o %t.mlir
// RUN: ballast-opt %t.mlir --ballast-bufferize \
// RUN:   | FileCheck %s --implicit-check-not=alloc --implicit-check-not=copy

ballast.parameter @a : tensor<2xi32> = dense<[1, 2]>
ballast.parameter @b : tensor<2xi32> = dense<[3, 4]>

// RUN: ballast-run %t.mlir --json --count-copies --entry always --repeat 3 \
// RUN:   | FileCheck %s --check-prefixes=ALWAYS,ALWAYS-BYTES
// RUN: ballast-run %s --json --count-copies --entry always --repeat 3 \
// RUN:   | FileCheck %s --check-prefixes=ALWAYS,ALWAYS-BYTES
// RUN: ballast-run %s --json --reference --entry always --repeat 3 \
// RUN:   | FileCheck %s --check-prefix=ALWAYS
// RUN: ballast-run %s --json %on_double --entry always --repeat 3 \
// RUN:   | FileCheck %s --check-prefix=ALWAYS
// ALWAYS: "results":[4,2],"stats"
// ALWAYS-BYTES: "copied_bytes":0}
// CHECK-LABEL: @always
// CHECK: ballast.swap
func.func @always() -> (i32, i32) {
  %c1 = arith.constant 1 : index
  %a = ballast.get @a : !ballast.ref<2xi32>
  %b = ballast.get @b : !ballast.ref<2xi32>
  ballast.swap %a, %b : tensor<2xi32>
  %aNow = ballast.read %a : tensor<2xi32>
  %bNow = ballast.read %b : tensor<2xi32>
  %lastA = tensor.extract %aNow[%c1] : tensor<2xi32>
  %lastB = tensor.extract %bNow[%c1] : tensor<2xi32>
  return %lastA, %lastB : i32, i32
}

// The second call sees what the first has left.
// RUN: ballast-run %t.mlir --json --count-copies --entry sometimes --input true --repeat 2 \
// RUN:   | FileCheck %s --check-prefixes=TAKEN,TAKEN-BYTES
// RUN: ballast-run %s --json --count-copies --entry sometimes --input true --repeat 2 \
// RUN:   | FileCheck %s --check-prefixes=TAKEN,TAKEN-BYTES
// RUN: ballast-run %s --json --reference --entry sometimes --input true --repeat 2 \
// RUN:   | FileCheck %s --check-prefix=TAKEN
// RUN: ballast-run %s --json %on_double --entry sometimes --input true --repeat 2 \
// RUN:   | FileCheck %s --check-prefix=TAKEN
// TAKEN: "results":[4],"stats"
// TAKEN-BYTES: "copied_bytes":0}
// RUN: ballast-run %t.mlir --json --count-copies --entry sometimes --input false --repeat 2 \
// RUN:   | FileCheck %s --check-prefixes=SKIPPED,SKIPPED-BYTES
// RUN: ballast-run %s --json --count-copies --entry sometimes --input false --repeat 2 \
// RUN:   | FileCheck %s --check-prefixes=SKIPPED,SKIPPED-BYTES
// RUN: ballast-run %s --json --reference --entry sometimes --input false --repeat 2 \
// RUN:   | FileCheck %s --check-prefix=SKIPPED
// RUN: ballast-run %s --json %on_double --entry sometimes --input false --repeat 2 \
// RUN:   | FileCheck %s --check-prefix=SKIPPED
// SKIPPED: "results":[2],"stats"
// SKIPPED-BYTES: "copied_bytes":0}
// CHECK-LABEL: @sometimes
// CHECK: scf.if
// CHECK: ballast.swap
func.func @sometimes(%exchange: i1) -> i32 {
  %c1 = arith.constant 1 : index
  %a = ballast.get @a : !ballast.ref<2xi32>
  %b = ballast.get @b : !ballast.ref<2xi32>
  %before = ballast.read %a : tensor<2xi32>
  %last = tensor.extract %before[%c1] : tensor<2xi32>
  scf.if %exchange {
    ballast.swap %a, %b : tensor<2xi32>
  }
  return %last : i32
}
