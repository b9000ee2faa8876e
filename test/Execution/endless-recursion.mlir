// RUN: ballast-run %s --input 1000 | FileCheck %s
// CHECK: result 0: I64 = 1000

// RUN: not ballast-run %s --input -1 2>&1 | FileCheck %s --check-prefix=DEEP
// DEEP: error: {{.*}}endless-recursion.mlir:[[#@LINE+1]]:1: recursion is too deep
func.func @main(%n: i64) -> i64 {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %done = arith.cmpi eq, %n, %zero : i64
  %depth = scf.if %done -> i64 {
    scf.yield %zero : i64
  } else {
    %rest = arith.subi %n, %one : i64
    %inner = func.call @main(%rest) : (i64) -> i64
    %outer = arith.addi %inner, %one : i64
    scf.yield %outer : i64
  }
  return %depth : i64
}
