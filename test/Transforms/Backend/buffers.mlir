// RUN: ballast-opt %s --ballast-functionalize --ballast-prepare-for-backend | FileCheck %s

ballast.parameter @cache : tensor<4x2xf32>
ballast.parameter @w : tensor<2xf32>
ballast.parameter @bytes : tensor<2xui8>
ballast.tag @t covers [@w]

func.func private @put(%r: !ballast.ref<4x2xf32>, %i: index, %x: tensor<2xf32>) {
  %row = ballast.slice %r[%i, 0] [1, 2] [1, 1] : !ballast.ref<4x2xf32> to !ballast.ref<2xf32>
  ballast.inplace %row = %x : tensor<2xf32>
  return
}

// An update of rows costs no copy, and what is only read is returned as it came.
// CHECK-LABEL: @append
// CHECK-SAME: %[[W:[a-z0-9]+]]: tensor<2xf32> {ballast.name = "w"})
// CHECK-SAME: -> (tensor<4x2xf32> {ballast.name = "cache"}, tensor<2xf32> {ballast.name = "w"})
// CHECK-NOT: linalg.generic
// CHECK: %[[UPDATED:.*]] = scf.for
// CHECK: return %[[UPDATED]], %[[W]] :
func.func @append(%c: i1) {
  %cache = ballast.get @cache : !ballast.ref<4x2xf32>
  %w = ballast.get @w : !ballast.ref<2xf32>
  %x = ballast.read %w : tensor<2xf32>
  affine.for %i = 0 to 3 {
    scf.if %c {
      func.call @put(%cache, %i, %x) : (!ballast.ref<4x2xf32>, index, tensor<2xf32>) -> ()
    }
  }
  return
}

// CHECK-LABEL: @keep
// CHECK-SAME: %[[SLOT:[a-z0-9]+]]: tensor<2xf32> {{.*}} %[[W:[a-z0-9]+]]: tensor<2xf32> {ballast.name = "w"})
// CHECK: %[[COPY:.*]] = linalg.generic {{.*}} ins(%[[W]], %[[SLOT]] :
// CHECK: return %{{.*}}, %[[COPY]], %[[W]] :
func.func @keep() {
  ballast.backup @t
  return
}

// CHECK-LABEL: @caller
// CHECK: :3 = call @keep
func.func @caller() {
  call @keep() : () -> ()
  return
}

// CHECK-LABEL: @show
// CHECK: %[[COPY:.*]] = linalg.generic
// CHECK: return %[[COPY]], %arg0 :
func.func @show() -> tensor<2xui8> {
  %bytes = ballast.get @bytes : !ballast.ref<2xui8>
  %value = ballast.read %bytes : tensor<2xui8>
  return %value : tensor<2xui8>
}

// The update reads its destination, which is needed again.
// CHECK-LABEL: @readsItsInit
// CHECK: %[[COPY:.*]] = linalg.generic {{.*}} ins(%arg0 :
// CHECK: linalg.map {{.*}}outs(%[[COPY]] :
func.func @readsItsInit(%x: tensor<2xf32>, %y: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>) {
  %sum = linalg.map ins(%y : tensor<2xf32>) outs(%x : tensor<2xf32>) (%in: f32, %old: f32) {
    %new = arith.addf %in, %old : f32
    linalg.yield %new : f32
  }
  return %x, %sum : tensor<2xf32>, tensor<2xf32>
}
