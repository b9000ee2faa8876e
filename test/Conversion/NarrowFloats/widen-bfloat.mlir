// RUN: ballast-opt %s --ballast-widen-bfloat --canonicalize | FileCheck %s

// Each result is rounded, and no folder removes that.
// CHECK: arith.mulf {{.*}} : f32
// CHECK-NEXT: arith.truncf {{.*}} : f32 to bf16
// CHECK: math.sqrt {{.*}} : f32
// CHECK-NEXT: arith.truncf {{.*}} : f32 to bf16
func.func @chain(%a: bf16, %b: bf16) -> bf16 {
  %product = arith.mulf %a, %b : bf16
  %root = math.sqrt %product : bf16
  return %root : bf16
}
