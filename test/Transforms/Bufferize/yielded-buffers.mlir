// Each of these gives a wrong value or a crash if two loop arguments, or two
// results of a call, share a buffer, or if one is a constant's.

// RUN: ballast-run %s --entry twice --input 2 | FileCheck %s --check-prefix=TWICE
// RUN: ballast-run %s --entry twice --input 2 --reference | FileCheck %s --check-prefix=TWICE
// TWICE: result 0: I32[1] = [6]
func.func @twice(%n: index) -> tensor<1xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant dense<0> : tensor<1xi32>
  %one = arith.constant dense<1> : tensor<1xi32>
  %two = arith.constant dense<2> : tensor<1xi32>
  %a = ballast.var %zero : tensor<1xi32>
  %b = ballast.var %one : tensor<1xi32>
  scf.for %i = %c0 to %n step %c1 {
    %x = ballast.read %a : tensor<1xi32>
    %y = ballast.read %b : tensor<1xi32>
    %more = arith.addi %x, %two : tensor<1xi32>
    %scaled = arith.muli %y, %more : tensor<1xi32>
    %fresh = arith.subi %scaled, %two : tensor<1xi32>
    %next = arith.addi %two, %fresh : tensor<1xi32>
    ballast.inplace %a = %next : tensor<1xi32>
    ballast.inplace %b = %next : tensor<1xi32>
  }
  %p = ballast.read %a : tensor<1xi32>
  %q = ballast.read %b : tensor<1xi32>
  %less = arith.subi %p, %one : tensor<1xi32>
  %gap = arith.subi %q, %less : tensor<1xi32>
  %sum = arith.subi %less, %gap : tensor<1xi32>
  return %sum : tensor<1xi32>
}

// RUN: ballast-run %s --entry constant --input 3 | FileCheck %s --check-prefix=CONSTANT
// RUN: ballast-run %s --entry constant --input 3 --reference | FileCheck %s --check-prefix=CONSTANT
// CONSTANT: result 0: I32[1] = [10]
func.func @constant(%n: index) -> tensor<1xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %five = arith.constant dense<5> : tensor<1xi32>
  %r = ballast.var %five : tensor<1xi32>
  %end = scf.while (%i = %c0) : (index) -> index {
    %x = ballast.read %r : tensor<1xi32>
    %doubled = arith.addi %x, %x : tensor<1xi32>
    ballast.inplace %r = %doubled : tensor<1xi32>
    %more = arith.cmpi ult, %i, %n : index
    scf.condition(%more) %i : index
  } do {
  ^body(%i: index):
    ballast.inplace %r = %five : tensor<1xi32>
    %next = arith.addi %i, %c1 : index
    scf.yield %next : index
  }
  %out = ballast.read %r : tensor<1xi32>
  return %out : tensor<1xi32>
}

func.func private @pair(%x: tensor<1xi32>) -> (tensor<1xi32>, tensor<1xi32>) {
  %square = arith.muli %x, %x : tensor<1xi32>
  return %square, %square : tensor<1xi32>, tensor<1xi32>
}

// RUN: ballast-run %s --entry results --input [3] | FileCheck %s --check-prefix=RESULTS
// RUN: ballast-run %s --entry results --input [3] --reference | FileCheck %s --check-prefix=RESULTS
// RESULTS: result 0: I32[1] = [18]
// RESULTS: result 1: I32[1] = [9]
func.func @results(%x: tensor<1xi32>) -> (tensor<1xi32>, tensor<1xi32>) {
  %a, %b = call @pair(%x) : (tensor<1xi32>) -> (tensor<1xi32>, tensor<1xi32>)
  %doubled = arith.addi %a, %a : tensor<1xi32>
  return %doubled, %b : tensor<1xi32>, tensor<1xi32>
}
