// RUN: ballast-opt %s --ballast-decompose-ops --split-input-file --verify-diagnostics

func.func @scalable(%x: f32) -> vector<[4]xf32> {
  // expected-error@+1 {{scalable vectors have no lowering; vectorize with fixed sizes}}
  %v = vector.broadcast %x : f32 to vector<[4]xf32>
  return %v : vector<[4]xf32>
}

// -----

#each = affine_map<(k) -> (k)>
func.func @narrowing(%v: vector<4xf64>, %x: f32) -> f32 {
  // expected-error@+1 {{must have its result's element type, or a narrower one}}
  %dot = vector.contract {indexing_maps = [#each, #each, affine_map<(k) -> ()>],
      iterator_types = ["reduction"]} %v, %v, %x : vector<4xf64>, vector<4xf64> into f32
  return %dot : f32
}
