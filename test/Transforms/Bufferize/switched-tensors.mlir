// What a switch hands on may be a constant or the caller's tensor. An update must change neither,
// or the second call would see it.

// RUN: ballast-run %s --json --entry regions --input 0 --input [3,4] --repeat 2 \
// RUN:   | FileCheck %s --check-prefix=CONSTANT
// RUN: ballast-run %s --json --reference --entry regions --input 0 --input [3,4] --repeat 2 \
// RUN:   | FileCheck %s --check-prefix=CONSTANT
// RUN: ballast-run %s --json %on_double --entry regions --input 0 --input [3,4] --repeat 2 \
// RUN:   | FileCheck %s --check-prefix=CONSTANT
// CONSTANT{LITERAL}: "results":[[2, 4]],"stats"
// RUN: ballast-run %s --json --entry regions --input 5 --input [3,4] --repeat 2 \
// RUN:   | FileCheck %s --check-prefix=ARGUMENT
// RUN: ballast-run %s --json --reference --entry regions --input 5 --input [3,4] --repeat 2 \
// RUN:   | FileCheck %s --check-prefix=ARGUMENT
// RUN: ballast-run %s --json %on_double --entry regions --input 5 --input [3,4] --repeat 2 \
// RUN:   | FileCheck %s --check-prefix=ARGUMENT
// ARGUMENT{LITERAL}: "results":[[6, 8]],"stats"
// RUN: ballast-run %s --json --entry regions --input 1 --input [3,4] --repeat 2 \
// RUN:   | FileCheck %s --check-prefix=DEFAULT
// RUN: ballast-run %s --json --reference --entry regions --input 1 --input [3,4] --repeat 2 \
// RUN:   | FileCheck %s --check-prefix=DEFAULT
// RUN: ballast-run %s --json %on_double --entry regions --input 1 --input [3,4] --repeat 2 \
// RUN:   | FileCheck %s --check-prefix=DEFAULT
// DEFAULT{LITERAL}: "results":[[18, 32]],"stats"
func.func @regions(%key: index, %x: tensor<2xi32>) -> tensor<2xi32> {
  %chosen = scf.index_switch %key -> tensor<2xi32>
  case 0 {
    %constant = arith.constant dense<[1, 2]> : tensor<2xi32>
    scf.yield %constant : tensor<2xi32>
  }
  case 5 {
    scf.yield %x : tensor<2xi32>
  }
  default {
    %squares = arith.muli %x, %x : tensor<2xi32>
    scf.yield %squares : tensor<2xi32>
  }
  %doubled = arith.addi %chosen, %chosen : tensor<2xi32>
  return %doubled : tensor<2xi32>
}

// RUN: ballast-run %s --json --entry blocks --input 0 --input [3,4] --repeat 2 \
// RUN:   | FileCheck %s --check-prefix=CONSTANT
// RUN: ballast-run %s --json --reference --entry blocks --input 0 --input [3,4] --repeat 2 \
// RUN:   | FileCheck %s --check-prefix=CONSTANT
// RUN: ballast-run %s --json %on_double --entry blocks --input 0 --input [3,4] --repeat 2 \
// RUN:   | FileCheck %s --check-prefix=CONSTANT
// RUN: ballast-run %s --json --entry blocks --input 5 --input [3,4] --repeat 2 \
// RUN:   | FileCheck %s --check-prefix=ARGUMENT
// RUN: ballast-run %s --json --reference --entry blocks --input 5 --input [3,4] --repeat 2 \
// RUN:   | FileCheck %s --check-prefix=ARGUMENT
// RUN: ballast-run %s --json %on_double --entry blocks --input 5 --input [3,4] --repeat 2 \
// RUN:   | FileCheck %s --check-prefix=ARGUMENT
func.func @blocks(%key: i32, %x: tensor<2xi32>) -> tensor<2xi32> {
  %constant = arith.constant dense<[1, 2]> : tensor<2xi32>
  %squares = arith.muli %x, %x : tensor<2xi32>
  cf.switch %key : i32, [
    default: ^join(%squares : tensor<2xi32>),
    0: ^join(%constant : tensor<2xi32>),
    5: ^join(%x : tensor<2xi32>)
  ]
^join(%chosen: tensor<2xi32>):
  %doubled = arith.addi %chosen, %chosen : tensor<2xi32>
  return %doubled : tensor<2xi32>
}
