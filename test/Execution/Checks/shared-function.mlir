// Equal ops share one function, and a failure still names the op that failed.

// DEFINE: %{flags} =
// DEFINE: %{fails} = not ballast-run %s %{flags} 2>&1
// DEFINE: %{check} = \
// DEFINE:   %{fails} --input [0,1] --input [1,1] --input [1,1] --input [1,1] | FileCheck %s --check-prefix=A && \
// DEFINE:   %{fails} --input [1,1] --input [1,0] --input [1,1] --input [1,1] | FileCheck %s --check-prefix=B && \
// DEFINE:   %{fails} --input [1,1] --input [1,1] --input [1,1] --input [1,-1] | FileCheck %s --check-prefix=SIGN && \
// DEFINE:   %{fails} --input [1,1] --input [1,1] --input [1,1] --input [1,0] | FileCheck %s --check-prefix=ZERO

// RUN: %{check}
// REDEFINE: %{flags} = --reference
// RUN: %{check}
// REDEFINE: %{flags} = %on_double
// RUN: %{check}

!pair = tensor<2xi32>

func.func @main(%a: !pair, %b: !pair, %c: !pair, %d: !pair) -> (!pair, !pair, !pair, !pair) {
  // A: error: {{.*}}.mlir:[[@LINE+1]]:8: {{.*}}division by zero
  %w = arith.divsi %a, %a : !pair
  // B: error: {{.*}}.mlir:[[@LINE+1]]:8: {{.*}}division by zero
  %x = arith.divsi %b, %b : !pair

  %zero = arith.constant 0 : i32
  %dozen = arith.constant 12 : i32
  %room = tensor.empty() : !pair
  %y = linalg.map ins(%c : !pair) outs(%room : !pair) (%count: i32, %init: i32) {
    %counts = arith.cmpi sge, %count, %zero : i32
    cf.assert %counts, "a count is negative"
    %share = arith.divsi %dozen, %count : i32
    linalg.yield %share : i32
  }
  %z = linalg.map ins(%d : !pair) outs(%room : !pair) (%count: i32, %init: i32) {
    %counts = arith.cmpi sge, %count, %zero : i32
    // SIGN: error: {{.*}}.mlir:[[@LINE+1]]:5: a count is negative
    cf.assert %counts, "a count is negative"
    // ZERO: error: {{.*}}.mlir:[[@LINE+1]]:14: {{.*}}division by zero
    %share = arith.divsi %dozen, %count : i32
    linalg.yield %share : i32
  }
  return %w, %x, %y, %z : !pair, !pair, !pair, !pair
}
