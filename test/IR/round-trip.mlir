// RUN: ballast-opt %s | ballast-opt | FileCheck %s
// RUN: ballast-opt %s --mlir-print-op-generic | ballast-opt | FileCheck %s
// RUN: ballast-opt %s --emit-bytecode | ballast-opt | FileCheck %s

// CHECK: ballast.parameter @plain : tensor<4xf32>{{$}}
ballast.parameter @plain : tensor<4xf32>
// CHECK-NEXT: ballast.parameter @"h.0/bias" : tensor<2xi8> = dense<[1, -2]>
// CHECK-SAME: attributes {aliases = ["tied"], sharding = "rows", trainable = false}
ballast.parameter @"h.0/bias" : tensor<2xi8> = dense<[1, -2]>
    attributes {trainable = false, aliases = ["tied"], sharding = "rows"}
// CHECK-NEXT: ballast.parameter @dynamic : tensor<?xi8> = dense<7> : tensor<3xi8>
ballast.parameter @dynamic : tensor<?xi8> = dense<7> : tensor<3xi8>
// CHECK-NEXT: ballast.parameter @blob : tensor<2xi8> = dense_resource<bytes>
ballast.parameter @blob : tensor<2xi8> = dense_resource<bytes>

// CHECK-NEXT: ballast.tag @all{{$}}
ballast.tag @all
// CHECK-NEXT: ballast.tag @none covers []
ballast.tag @none covers []
// CHECK-NEXT: ballast.tag @hashes covers [@plain, @dynamic] verify_only attributes {note}
ballast.tag @hashes verify_only covers [@plain, @dynamic] attributes {note}

// CHECK-NEXT: @types(!ballast.ref<f32>, !ballast.ref<2x?xf32>, !ballast.ref<0x3xf32>,
// CHECK-SAME: !ballast.ref<complex<f64>>, !ballast.ref<4xindex, "packed">)
func.func private @types(!ballast.ref<f32>, !ballast.ref<2x?xf32>, !ballast.ref<0x3xf32>,
                         !ballast.ref<complex<f64>>, !ballast.ref<4xindex, "packed">)

// CHECK-LABEL: @accesses
func.func @accesses(%x: tensor<4xf32>) {
  // CHECK-NEXT: %0 = ballast.get @plain : !ballast.ref<4xf32>
  %0 = ballast.get @plain : !ballast.ref<4xf32>
  // CHECK-NEXT: ballast.capture "bare" : !ballast.ref<4xf32>
  %1 = ballast.capture "bare" : !ballast.ref<4xf32>
  // CHECK-NEXT: ballast.capture "full" {id = -7 : i64, init = dense<1> : tensor<i8>, trainable = false}
  %2 = ballast.capture "full" {id = -7, init = dense<1> : tensor<i8>, trainable = false}
      : !ballast.ref<i8>
  // CHECK-NEXT: %3 = ballast.var %arg0 : tensor<4xf32>
  %3 = ballast.var %x : tensor<4xf32>
  // CHECK-NEXT: %4 = ballast.read %0 : tensor<4xf32>
  %4 = ballast.read %0 : tensor<4xf32>
  // CHECK-NEXT: %5 = ballast.read unchecked %0 : tensor<4xf32>
  %5 = ballast.read unchecked %0 : tensor<4xf32>
  // CHECK-NEXT: ballast.inplace %3 = %4 : tensor<4xf32>
  ballast.inplace %3 = %4 : tensor<4xf32>
  // CHECK-NEXT: ballast.inplace unchecked %3 = %5 : tensor<4xf32>
  ballast.inplace unchecked %3 = %5 : tensor<4xf32>
  // CHECK-NEXT: ballast.swap %0, %3 : tensor<4xf32>
  ballast.swap %0, %3 : tensor<4xf32>
  // CHECK-NEXT: ballast.require %0 : !ballast.ref<4xf32>
  ballast.require %0 : !ballast.ref<4xf32>
  return
}

// CHECK-LABEL: @views
func.func @views(%r: !ballast.ref<3x?xf32>, %i: index, %j: index) {
  // CHECK-NEXT: ballast.slice %arg0[%arg1, 5] [1, %arg2] [%arg1, -2] : !ballast.ref<3x?xf32> to !ballast.ref<?xf32>
  %0 = ballast.slice %r[%i, 5] [1, %j] [%i, -2] : !ballast.ref<3x?xf32> to !ballast.ref<?xf32>
  // CHECK-NEXT: ballast.reshape %arg0 : !ballast.ref<3x?xf32> to !ballast.ref<?xf32>
  %1 = ballast.reshape %r : !ballast.ref<3x?xf32> to !ballast.ref<?xf32>
  // CHECK-NEXT: ballast.reshape %arg0 [%arg1, %arg2] : !ballast.ref<3x?xf32> to !ballast.ref<?x?xf32>
  %2 = ballast.reshape %r [%i, %j] : !ballast.ref<3x?xf32> to !ballast.ref<?x?xf32>
  // CHECK-NEXT: ballast.transpose %arg0 [1, 0] : !ballast.ref<3x?xf32> to !ballast.ref<?x3xf32>
  %3 = ballast.transpose %r [1, 0] : !ballast.ref<3x?xf32> to !ballast.ref<?x3xf32>
  // CHECK-NEXT: ballast.dim %arg0, 1 : !ballast.ref<3x?xf32>
  %4 = ballast.dim %r, 1 : !ballast.ref<3x?xf32>
  return
}

// CHECK-LABEL: @bitsRowsAndStrides
func.func @bitsRowsAndStrides(%r: !ballast.ref<?x2xf32>, %i: index, %rows: tensor<?xi32>,
    %buffer: memref<3xindex>) {
  // CHECK-NEXT: ballast.bitcast %arg0 : !ballast.ref<?x2xf32> to !ballast.ref<?xcomplex<f32>>
  %0 = ballast.bitcast %r : !ballast.ref<?x2xf32> to !ballast.ref<?xcomplex<f32>>
  // CHECK-NEXT: ballast.bitcast %arg0 : !ballast.ref<?x2xf32> to !ballast.ref<?x2x4xf8E5M2>
  %1 = ballast.bitcast %r : !ballast.ref<?x2xf32> to !ballast.ref<?x2x4xf8E5M2>
  // CHECK-NEXT: ballast.rows %arg0[%arg2 : tensor<?xi32>] : !ballast.ref<?x2xf32> to !ballast.ref<?x2xf32>
  %2 = ballast.rows %r[%rows : tensor<?xi32>] : !ballast.ref<?x2xf32> to !ballast.ref<?x2xf32>
  // CHECK-NEXT: ballast.rows_from %arg0[%arg3 : memref<3xindex>] : !ballast.ref<?x2xf32> to !ballast.ref<3x2xf32>
  %3 = ballast.rows_from %r[%buffer : memref<3xindex>] : !ballast.ref<?x2xf32> to !ballast.ref<3x2xf32>
  // CHECK-NEXT: ballast.strided %arg0[%arg1] [2, %arg1, 5] [-3, 0, %arg1] : !ballast.ref<?x2xf32> to !ballast.ref<2x?x5xf32>
  %4 = ballast.strided %r[%i] [2, %i, 5] [-3, 0, %i] : !ballast.ref<?x2xf32> to !ballast.ref<2x?x5xf32>
  // CHECK-NEXT: ballast.strided %arg0[1] [] [] : !ballast.ref<?x2xf32> to !ballast.ref<f32>
  %5 = ballast.strided %r[1] [] [] : !ballast.ref<?x2xf32> to !ballast.ref<f32>
  // CHECK-NEXT: ballast.strided_buffer %arg0 : !ballast.ref<?x2xf32>
  %6 = ballast.strided_buffer %r : !ballast.ref<?x2xf32>
  return
}

// CHECK-LABEL: @tags
func.func @tags() {
  // CHECK-NEXT: ballast.backup @all
  ballast.backup @all
  // CHECK-NEXT: ballast.restore @all
  ballast.restore @all
  // CHECK-NEXT: ballast.copy @all to @hashes
  ballast.copy @all to @hashes
  // CHECK-NEXT: ballast.peek @all, @plain : tensor<4xf32>
  %0 = ballast.peek @all, @plain : tensor<4xf32>
  // CHECK-NEXT: ballast.has_backup @none
  %1 = ballast.has_backup @none
  // CHECK-NEXT: ballast.drop @all
  ballast.drop @all
  return
}

// CHECK-LABEL: @buffers
func.func @buffers(%r: !ballast.ref<4xf32>, %n: index) {
  // CHECK-NEXT: %0 = ballast.buffer %arg0 : !ballast.ref<4xf32>
  %0 = ballast.buffer %r : !ballast.ref<4xf32>
  // CHECK-NEXT: ballast.alloc(%arg1) : !ballast.ref<2x?xf32>
  %1 = ballast.alloc(%n) : !ballast.ref<2x?xf32>
  // CHECK-NEXT: ballast.load %arg0 into %0 : !ballast.ref<4xf32>
  ballast.load %r into %0 : !ballast.ref<4xf32>
  // CHECK-NEXT: ballast.store %0 into %arg0 : !ballast.ref<4xf32>
  ballast.store %0 into %r : !ballast.ref<4xf32>
  // CHECK-NEXT: ballast.peek_into @all, @plain, %0 : memref<4xf32>
  ballast.peek_into @all, @plain, %0 : memref<4xf32>
  return
}

// CHECK: bytes: "0x010000000507"
{-# dialect_resources: {builtin: {bytes: "0x010000000507"}} #-}
