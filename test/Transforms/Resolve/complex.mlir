// RUN: ballast-opt %s --ballast-resolve-inplace --verify-diagnostics -o %t.mlir
// RUN: FileCheck %s --implicit-check-not=ballast. < %t.mlir
// RUN: ballast-run %t.mlir --json --input [[1,2],[3,4]] | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json --reference --input [[1,2],[3,4]] | FileCheck %s --check-prefix=VALUE
// VALUE{LITERAL}: "results":[[[1.0, -2.0], [3.0, -4.0]]],"stats"

// CHECK: complex.create
// CHECK: complex.conj
func.func @main(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %r = ballast.var %x : tensor<2x2xf32>
  %z = ballast.bitcast %r : !ballast.ref<2x2xf32> to !ballast.ref<2xcomplex<f32>>
  %old = ballast.read %z : tensor<2xcomplex<f32>>
  %new = linalg.map { complex.conj } ins(%old : tensor<2xcomplex<f32>>)
      outs(%old : tensor<2xcomplex<f32>>)
  ballast.inplace %z = %new : tensor<2xcomplex<f32>>
  %now = ballast.read %r : tensor<2x2xf32>
  return %now : tensor<2x2xf32>
}
