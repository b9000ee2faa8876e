// RUN: ballast-opt %s --ballast-move-bfloat-as-bits | FileCheck %s

// The loaded bits reach the later block as an integer, so a NaN keeps its payload.
// CHECK: %[[BITS:.*]] = llvm.load {{.*}} -> i16
// CHECK: ^bb1:
// CHECK-NEXT: llvm.bitcast %[[BITS]] : i16 to i16
llvm.func @later(%address: !llvm.ptr) -> i16 {
  %x = llvm.load %address : !llvm.ptr -> bf16
  llvm.br ^next
^next:
  %bits = llvm.bitcast %x : bf16 to i16
  llvm.return %bits : i16
}
