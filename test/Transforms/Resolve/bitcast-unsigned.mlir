// RUN: ballast-opt %s --ballast-resolve-inplace --verify-diagnostics -o %t.mlir
// RUN: FileCheck %s --implicit-check-not=ballast. < %t.mlir
// RUN: ballast-run %t.mlir --json --input [1,65282] | FileCheck %s --check-prefix=VALUE
// RUN: ballast-run %s --json --reference --input [1,65282] | FileCheck %s --check-prefix=VALUE
// VALUE{LITERAL}: "results":[[[1, 0], [2, 255]],[1, -254]],"stats"

// CHECK: return {{.*}} : tensor<2x2xui8>, tensor<2xsi16>
func.func @main(%x: tensor<2xui16>) -> (tensor<2x2xui8>, tensor<2xsi16>) {
  %r = ballast.var %x : tensor<2xui16>
  %bytes = ballast.bitcast %r : !ballast.ref<2xui16> to !ballast.ref<2x2xui8>
  %signed = ballast.bitcast %r : !ballast.ref<2xui16> to !ballast.ref<2xsi16>
  %0 = ballast.read %bytes : tensor<2x2xui8>
  %1 = ballast.read %signed : tensor<2xsi16>
  return %0, %1 : tensor<2x2xui8>, tensor<2xsi16>
}
