// RUN: ballast-opt %s --ballast-host-pipeline --verify-diagnostics
// RUN: ballast-opt %s --ballast-cuda-pipeline --verify-diagnostics

func.func @main(%a: index, %b: index) -> index {
  // expected-error@+1 {{an op that cannot be lowered: 'shape.max'}}
  %x = shape.max %a, %b : index, index -> index
  return %x : index
}
