// RUN: ballast-opt %s --ballast-resolve-inplace --verify-diagnostics -o %t.mlir
// RUN: FileCheck %s --implicit-check-not=ballast. < %t.mlir
// RUN: ballast-run %t.mlir --json --input [1,2,3] | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json --reference --input [1,2,3] | FileCheck %s --check-prefix=VALUE
// VALUE{LITERAL}: "results":[[1, 1, 2],[1, 1]],"stats"

// The callee takes the shared storage once, with an offset for each view.
// CHECK: @copy(%{{[^:]*}}: tensor<3xi32>, %{{[^:]*}}: index, %{{[^:]*}}: index)
func.func private @copy(%to: !ballast.ref<2xi32>, %from: !ballast.ref<2xi32>) -> tensor<2xi32> {
  %before = ballast.read %from : tensor<2xi32>
  ballast.inplace %to = %before : tensor<2xi32>
  %after = ballast.read %from : tensor<2xi32>
  return %after : tensor<2xi32>
}

func.func @main(%x: tensor<3xi32>) -> (tensor<3xi32>, tensor<2xi32>) {
  %r = ballast.var %x : tensor<3xi32>
  %low = ballast.slice %r[0] [2] [1] : !ballast.ref<3xi32> to !ballast.ref<2xi32>
  %high = ballast.slice %r[1] [2] [1] : !ballast.ref<3xi32> to !ballast.ref<2xi32>
  %seen = call @copy(%high, %low) : (!ballast.ref<2xi32>, !ballast.ref<2xi32>) -> tensor<2xi32>
  %now = ballast.read %r : tensor<3xi32>
  return %now, %seen : tensor<3xi32>, tensor<2xi32>
}
