// RUN: ballast-opt %s --ballast-cuda-pipeline | %python %S/Inputs/extract_ptx.py \
// RUN:   | FileCheck %s --implicit-check-not=approx

// CHECK: sqrt.rn.f32
func.func @roots(%x: tensor<64xf32>, %h: tensor<64xbf16>) -> (tensor<64xf32>, tensor<64xbf16>) {
  %0 = math.sqrt %x : tensor<64xf32>
  %1 = math.rsqrt %h : tensor<64xbf16>
  return %0, %1 : tensor<64xf32>, tensor<64xbf16>
}
