// RUN: ballast-opt %s --ballast-host-pipeline --verify-diagnostics
// RUN: ballast-opt %s --ballast-cuda-pipeline --verify-diagnostics

func.func @main(%t: tensor<4xf32>, %i: index) -> f64 {
  %zero = arith.constant 0.0 : f32
  // expected-error@+1 {{an op that cannot be lowered: 'vector.transfer_read'}}
  %v = vector.transfer_read %t[%i], %zero : tensor<4xf32>, vector<2xf64>
  %x = vector.extract %v[1] : f64 from vector<2xf64>
  return %x : f64
}
