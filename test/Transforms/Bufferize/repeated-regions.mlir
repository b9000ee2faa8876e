// Each iteration has to see the tensor from outside as it was.

// RUN: ballast-run %s --entry parallel --input [1,2,3] | FileCheck %s --check-prefix=PARALLEL
// RUN: ballast-run %s --entry parallel --input [1,2,3] --reference | FileCheck %s --check-prefix=PARALLEL
// PARALLEL: result 0: I32 = 28
func.func @parallel(%x: tensor<3xi32>) -> i32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %zero = arith.constant 0 : i32
  %squares = arith.muli %x, %x : tensor<3xi32>
  %sum = scf.parallel (%i) = (%c0) to (%c3) step (%c1) init(%zero) -> i32 {
    %doubled = arith.addi %squares, %squares : tensor<3xi32>
    %element = tensor.extract %doubled[%i] : tensor<3xi32>
    scf.reduce(%element : i32) {
    ^bb0(%a: i32, %b: i32):
      %both = arith.addi %a, %b : i32
      scf.reduce.return %both : i32
    }
  }
  return %sum : i32
}

// RUN: ballast-run %s --entry generate --input [1,2,3] | FileCheck %s --check-prefix=GENERATE
// RUN: ballast-run %s --entry generate --input [1,2,3] --reference | FileCheck %s --check-prefix=GENERATE
// GENERATE: result 0: I32[3] = [2, 8, 18]
func.func @generate(%x: tensor<3xi32>) -> tensor<3xi32> {
  %squares = arith.muli %x, %x : tensor<3xi32>
  %result = tensor.generate {
  ^bb0(%i: index):
    %doubled = arith.addi %squares, %squares : tensor<3xi32>
    %element = tensor.extract %doubled[%i] : tensor<3xi32>
    tensor.yield %element : i32
  } : tensor<3xi32>
  return %result : tensor<3xi32>
}
