// RUN: ballast-opt %s --ballast-drop-returned-arguments | FileCheck %s

// CHECK: func.func private @same(%arg0: memref<f32>) {
func.func private @same(%b: memref<f32>) -> memref<f32> {
  return %b : memref<f32>
}

// CHECK: call @same(%arg0) : (memref<f32>) -> ()
// CHECK-NEXT: memref.load %arg0
func.func @main(%b: memref<f32>) -> f32 {
  %same = call @same(%b) : (memref<f32>) -> memref<f32>
  %x = memref.load %same[] : memref<f32>
  return %x : f32
}
