// DEFINE: %{resolve} = ballast-opt %t.mlir --ballast-resolve-inplace -o %t.resolved.mlir \
// DEFINE:   && FileCheck %s --implicit-check-not=ballast. < %t.resolved.mlir

// RUN: sed s/ELEMENT/bf16/g %s > %t.mlir
// RUN: %{resolve}
// RUN: ballast-run %t.resolved.mlir --json --input [1,2,3] | FileCheck %s --check-prefix=FLOAT
// RUN: ballast-run %t.mlir --json --reference --input [1,2,3] | FileCheck %s --check-prefix=FLOAT

// RUN: sed s/ELEMENT/f16/g %s > %t.mlir
// RUN: %{resolve}
// RUN: ballast-run %t.resolved.mlir --json --input [1,2,3] | FileCheck %s --check-prefix=FLOAT
// RUN: ballast-run %t.mlir --json --reference --input [1,2,3] | FileCheck %s --check-prefix=FLOAT

// RUN: sed s/ELEMENT/f8E4M3FN/g %s > %t.mlir
// RUN: %{resolve}
// RUN: ballast-run %t.resolved.mlir --json --input [1,2,3] | FileCheck %s --check-prefix=FLOAT
// RUN: ballast-run %t.mlir --json --reference --input [1,2,3] | FileCheck %s --check-prefix=FLOAT

// RUN: sed s/ELEMENT/i1/g %s > %t.mlir
// RUN: %{resolve}
// RUN: ballast-run %t.resolved.mlir --json --input [true,false,false] \
// RUN:   | FileCheck %s --check-prefix=BOOL
// RUN: ballast-run %t.mlir --json --reference --input [true,false,false] \
// RUN:   | FileCheck %s --check-prefix=BOOL

// RUN: sed s/ELEMENT/index/g %s > %t.mlir
// RUN: %{resolve}
// RUN: ballast-run %t.resolved.mlir --json --input [1,2,3] | FileCheck %s --check-prefix=INDEX
// RUN: ballast-run %t.mlir --json --reference --input [1,2,3] | FileCheck %s --check-prefix=INDEX

// FLOAT{LITERAL}: "results":[[3.0, 2.0, 1.0]],"stats"
// BOOL{LITERAL}: "results":[[false, false, true]],"stats"
// INDEX{LITERAL}: "results":[[3, 2, 1]],"stats"

// CHECK: tensor.insert
func.func @main(%x: tensor<3xELEMENT>) -> tensor<3xELEMENT> {
  %r = ballast.var %x : tensor<3xELEMENT>
  %reversed = ballast.strided %r[2] [3] [-1] : !ballast.ref<3xELEMENT> to !ballast.ref<3xELEMENT>
  ballast.inplace %reversed = %x : tensor<3xELEMENT>
  %now = ballast.read %r : tensor<3xELEMENT>
  return %now : tensor<3xELEMENT>
}
