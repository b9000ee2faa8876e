// RUN: ballast-opt %s --ballast-bufferize --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=alloc --implicit-check-not=copy

ballast.parameter @a : tensor<2xi32> = dense<[1, 2]>
ballast.parameter @b : tensor<2xi32> = dense<[3, 4]>

// RUN: ballast-run %s --json --count-copies --entry selected --input true --input [10,20] \
// RUN:   | FileCheck %s --check-prefixes=FIRST,FIRST-BYTES
// RUN: ballast-run %s --json --reference --entry selected --input true --input [10,20] \
// RUN:   | FileCheck %s --check-prefix=FIRST
// RUN: ballast-run %s --json %on_double --entry selected --input true --input [10,20] \
// RUN:   | FileCheck %s --check-prefix=FIRST
// FIRST: "results":[22,4],"stats"
// FIRST-BYTES: "copied_bytes":0}
// RUN: ballast-run %s --json --count-copies --entry selected --input false --input [10,20] \
// RUN:   | FileCheck %s --check-prefixes=SECOND,SECOND-BYTES
// RUN: ballast-run %s --json --reference --entry selected --input false --input [10,20] \
// RUN:   | FileCheck %s --check-prefix=SECOND
// RUN: ballast-run %s --json %on_double --entry selected --input false --input [10,20] \
// RUN:   | FileCheck %s --check-prefix=SECOND
// SECOND: "results":[2,24],"stats"
// SECOND-BYTES: "copied_bytes":0}
// CHECK: %[[CHOSEN:.*]] = arith.select {{.*}} : !ballast.ref<2xi32>
// CHECK: ballast.buffer %[[CHOSEN]]
func.func @selected(%first: i1, %change: tensor<2xi32>) -> (i32, i32) {
  %c1 = arith.constant 1 : index
  %a = ballast.get @a : !ballast.ref<2xi32>
  %b = ballast.get @b : !ballast.ref<2xi32>
  %chosen = arith.select %first, %a, %b : !ballast.ref<2xi32>
  %old = ballast.read %chosen : tensor<2xi32>
  %new = arith.addi %old, %change : tensor<2xi32>
  ballast.inplace %chosen = %new : tensor<2xi32>
  %aNow = ballast.read %a : tensor<2xi32>
  %bNow = ballast.read %b : tensor<2xi32>
  %lastA = tensor.extract %aNow[%c1] : tensor<2xi32>
  %lastB = tensor.extract %bNow[%c1] : tensor<2xi32>
  return %lastA, %lastB : i32, i32
}

// The references trade places in each turn, so @a is doubled twice and @b once.
// RUN: ballast-run %s --json --count-copies --entry carried --input 3 \
// RUN:   | FileCheck %s --check-prefixes=CARRIED,CARRIED-BYTES
// RUN: ballast-run %s --json --reference --entry carried --input 3 \
// RUN:   | FileCheck %s --check-prefix=CARRIED
// RUN: ballast-run %s --json %on_double --entry carried --input 3 \
// RUN:   | FileCheck %s --check-prefix=CARRIED
// CARRIED: "results":[4,6],"stats"
// CARRIED-BYTES: "copied_bytes":0}
func.func @carried(%turns: index) -> (i32, i32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = ballast.get @a : !ballast.ref<2xi32>
  %b = ballast.get @b : !ballast.ref<2xi32>
  scf.for %i = %c0 to %turns step %c1 iter_args(%front = %a, %back = %b)
      -> (!ballast.ref<2xi32>, !ballast.ref<2xi32>) {
    %old = ballast.read %front : tensor<2xi32>
    %new = arith.addi %old, %old : tensor<2xi32>
    ballast.inplace %front = %new : tensor<2xi32>
    scf.yield %back, %front : !ballast.ref<2xi32>, !ballast.ref<2xi32>
  }
  %aNow = ballast.read %a : tensor<2xi32>
  %bNow = ballast.read %b : tensor<2xi32>
  %firstA = tensor.extract %aNow[%c0] : tensor<2xi32>
  %firstB = tensor.extract %bNow[%c0] : tensor<2xi32>
  return %firstA, %firstB : i32, i32
}
