// RUN: ballast-opt %s --ballast-resolve-inplace | FileCheck %s
// RUN: ballast-opt %s --ballast-functionalize | FileCheck %s --check-prefix=LABEL

ballast.parameter @a : tensor<4xf32> = dense<0.0>
ballast.parameter @b : tensor<4xf32> = dense<0.0>
ballast.parameter @c : tensor<4xf32> = dense<0.0> attributes {ballast.in_place}
ballast.tag @t covers [@a]

func.func private @put(%r: !ballast.ref<4xf32>, %i: index, %x: tensor<f32>) {
  %one = ballast.slice %r[%i] [1] [1] : !ballast.ref<4xf32> to !ballast.ref<f32>
  ballast.inplace %one = %x {ballast.in_place} : tensor<f32>
  return
}

func.func private @pass_on(%r: !ballast.ref<4xf32>, %i: index, %x: tensor<f32>) {
  call @put(%r, %i, %x) : (!ballast.ref<4xf32>, index, tensor<f32>) -> ()
  return
}

// The write-back inherits the demand through two calls and a loop, and only for that storage.
// CHECK-LABEL: @through_calls
// CHECK-DAG: %[[A:.*]] = ballast.get @a
// CHECK-DAG: %[[B:.*]] = ballast.get @b
// CHECK-DAG: ballast.inplace %[[A]] = %{{[a-z0-9]+}} {ballast.in_place} :
// CHECK-DAG: ballast.inplace %[[B]] = %{{[a-z0-9]+}} :
// LABEL-LABEL: @through_calls
// LABEL-SAME: {ballast.in_place, ballast.init = {{[^}]*}}, ballast.name = "a"}
// LABEL-SAME: {ballast.init = {{[^}]*}}, ballast.name = "b"}
func.func @through_calls(%x: tensor<f32>, %all: tensor<4xf32>) {
  %a = ballast.get @a : !ballast.ref<4xf32>
  %b = ballast.get @b : !ballast.ref<4xf32>
  affine.for %i = 0 to 4 {
    func.call @pass_on(%a, %i, %x) : (!ballast.ref<4xf32>, index, tensor<f32>) -> ()
  }
  ballast.inplace %b = %all : tensor<4xf32>
  return
}

// A write-back stands only for the writes since the last one.
// CHECK-LABEL: @around_backup
// CHECK: ballast.inplace {{.*}} {ballast.in_place} :
// CHECK: ballast.backup
// CHECK: ballast.inplace %{{.*}} = %arg1 :
func.func @around_backup(%c: i1, %all: tensor<4xf32>) {
  %a = ballast.get @a : !ballast.ref<4xf32>
  scf.if %c {
    ballast.inplace %a = %all {ballast.in_place} : tensor<4xf32>
  }
  ballast.backup @t
  ballast.inplace %a = %all : tensor<4xf32>
  return
}

// LABEL-LABEL: @by_name
// LABEL-SAME: {ballast.in_place, ballast.init = {{[^}]*}}, ballast.name = "a"}
func.func @by_name(%c: i1, %all: tensor<4xf32>) {
  call @around_backup(%c, %all) : (i1, tensor<4xf32>) -> ()
  return
}

// LABEL-LABEL: @argument_and_declaration
// LABEL-SAME: %arg0: tensor<4xf32> {ballast.in_place}
// LABEL-SAME: {ballast.in_place, ballast.init = {{[^}]*}}, ballast.name = "c"}
func.func @argument_and_declaration(%r: !ballast.ref<4xf32>, %i: index, %x: tensor<f32>, %all: tensor<4xf32>) {
  call @put(%r, %i, %x) : (!ballast.ref<4xf32>, index, tensor<f32>) -> ()
  %c = ballast.get @c : !ballast.ref<4xf32>
  ballast.inplace %c = %all : tensor<4xf32>
  return
}
