// RUN: ballast-opt %s --ballast-resolve-inplace --verify-diagnostics -o %t.mlir
// RUN: FileCheck %s < %t.mlir
// RUN: ballast-run %t.mlir --json --input [1,2] | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json --reference --input [1,2] | FileCheck %s --check-prefix=VALUE
// VALUE{LITERAL}: "results":[[1, 2]],"stats"

ballast.parameter @w : tensor<2xi32> = dense<0>

// What keeps a parameter in memory in one function does so in all, with one remark.
// CHECK-LABEL: @main
// CHECK: ballast.inplace
// CHECK-NEXT: %[[NOW:.*]] = ballast.read
// CHECK-NEXT: return %[[NOW]]
func.func @main(%x: tensor<2xi32>) -> tensor<2xi32> {
  // expected-remark @+1 {{parameter @w stays in memory}}
  %w = ballast.get @w : !ballast.ref<2xi32>
  ballast.inplace %w = %x : tensor<2xi32>
  %now = ballast.read %w : tensor<2xi32>
  return %now : tensor<2xi32>
}

func.func @fill(%x: tensor<i32>) {
  %w = ballast.get @w : !ballast.ref<2xi32>
  // expected-note @+1 {{here}}
  scf.forall (%i) in (2) {
    %view = ballast.slice %w[%i] [1] [1] : !ballast.ref<2xi32> to !ballast.ref<i32>
    ballast.inplace %view = %x : tensor<i32>
  }
  return
}
