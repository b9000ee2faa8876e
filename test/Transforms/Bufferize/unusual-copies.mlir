// RUN: not ballast-opt %s --ballast-bufferize --split-input-file 2> %t | FileCheck %s
// RUN: FileCheck %s --check-prefix=ERROR < %t
// RUN: not ballast-opt %s --ballast-bufferize=lend=false --split-input-file 2> %t | FileCheck %s
// RUN: FileCheck %s --check-prefix=ERROR < %t

// The copy goes before the mask, which has room for one op only.
// CHECK-LABEL: @masked_write
// CHECK: memref.copy %arg0, %[[COPY:[a-z_0-9]+]]
// CHECK: vector.transfer_write %{{.*}}, %[[COPY]][%arg3], %arg2
func.func @masked_write(%t: tensor<9xi8>, %v: vector<4xi8>, %m: vector<4xi1>, %i: index)
    -> tensor<9xi8> {
  %u = vector.mask %m { vector.transfer_write %v, %t[%i] : vector<4xi8>, tensor<9xi8> }
      : vector<4xi1> -> tensor<9xi8>
  return %u : tensor<9xi8>
}

// Upstream's folder would return %from.
// CHECK-LABEL: @masked_copy
// CHECK: vector.transfer_write %{{.*}}, %arg2
func.func @masked_copy(%from: tensor<4xi8>, %to: tensor<4xi8>, %m: vector<4xi1>, %x: i8)
    -> tensor<4xi8> {
  %c0 = arith.constant 0 : index
  %v = vector.transfer_read %from[%c0], %x : tensor<4xi8>, vector<4xi8>
  %u = vector.transfer_write %v, %to[%c0], %m : vector<4xi8>, tensor<4xi8>
  return %u : tensor<4xi8>
}

// CHECK-LABEL: @rank_behind_a_cast
// CHECK: memref.copy %arg0, %[[COPY:[a-z_0-9]+]]
// CHECK: %[[ANY:.*]] = memref.cast %[[COPY]]
// CHECK: call @may_write(%[[ANY]])
func.func @rank_behind_a_cast(%t: tensor<2x?xi8>) {
  %any = tensor.cast %t : tensor<2x?xi8> to tensor<*xi8>
  call @may_write(%any) : (tensor<*xi8>) -> ()
  return
}
func.func private @may_write(tensor<*xi8>)

// -----

func.func @unknown_rank(%any: tensor<*xi8>) {
  // ERROR: :[[@LINE+1]]:3: error: this op needs a copy of a tensor of unknown rank
  call @may_write(%any) : (tensor<*xi8>) -> ()
  return
}
func.func private @may_write(tensor<*xi8>)
