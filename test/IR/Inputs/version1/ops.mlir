module {
  ballast.parameter @plain : tensor<4xf32>
  ballast.parameter @"h.0/bias" : tensor<2xi8> = dense<[1, -2]> attributes {aliases = ["tied"], sharding = "rows", trainable = false}
  ballast.parameter @dynamic : tensor<?xi8> = dense<7> : tensor<3xi8>
  ballast.parameter @blob : tensor<2xi8> = dense_resource<bytes>
  ballast.tag @all
  ballast.tag @none covers []
  ballast.tag @hashes covers [@plain, @dynamic] verify_only attributes {note}
  func.func private @types(!ballast.ref<f32>, !ballast.ref<2x?xf32>, !ballast.ref<0x3xf32>, !ballast.ref<complex<f64>>, !ballast.ref<4xindex, "packed">)
  func.func @accesses(%arg0: tensor<4xf32>) {
    %0 = ballast.get @plain : !ballast.ref<4xf32>
    %1 = ballast.capture "bare" : !ballast.ref<4xf32>
    %2 = ballast.capture "full" {id = -7 : i64, init = dense<1> : tensor<i8>, trainable = false} : !ballast.ref<i8>
    %3 = ballast.var %arg0 : tensor<4xf32>
    %4 = ballast.read %0 : tensor<4xf32>
    %5 = ballast.read unchecked %0 : tensor<4xf32>
    ballast.inplace %3 = %4 : tensor<4xf32>
    ballast.inplace unchecked %3 = %5 : tensor<4xf32>
    ballast.swap %0, %3 : tensor<4xf32>
    ballast.require %0 : !ballast.ref<4xf32>
    return
  }
  func.func @views(%arg0: !ballast.ref<3x?xf32>, %arg1: index, %arg2: index) {
    %0 = ballast.slice %arg0[%arg1, 5] [1, %arg2] [%arg1, -2] : !ballast.ref<3x?xf32> to !ballast.ref<?xf32>
    %1 = ballast.reshape %arg0 : !ballast.ref<3x?xf32> to !ballast.ref<?xf32>
    %2 = ballast.reshape %arg0 [%arg1, %arg2] : !ballast.ref<3x?xf32> to !ballast.ref<?x?xf32>
    %3 = ballast.transpose %arg0 [1, 0] : !ballast.ref<3x?xf32> to !ballast.ref<?x3xf32>
    %4 = ballast.dim %arg0, 1 : !ballast.ref<3x?xf32>
    return
  }
  func.func @bitsRowsAndStrides(%arg0: !ballast.ref<?x2xf32>, %arg1: index, %arg2: tensor<?xi32>, %arg3: memref<3xindex>) {
    %0 = ballast.bitcast %arg0 : !ballast.ref<?x2xf32> to !ballast.ref<?xcomplex<f32>>
    %1 = ballast.bitcast %arg0 : !ballast.ref<?x2xf32> to !ballast.ref<?x2x4xf8E5M2>
    %2 = ballast.rows %arg0[%arg2 : tensor<?xi32>] : !ballast.ref<?x2xf32> to !ballast.ref<?x2xf32>
    %3 = ballast.rows_from %arg0[%arg3 : memref<3xindex>] : !ballast.ref<?x2xf32> to !ballast.ref<3x2xf32>
    %4 = ballast.strided %arg0[%arg1] [2, %arg1, 5] [-3, 0, %arg1] : !ballast.ref<?x2xf32> to !ballast.ref<2x?x5xf32>
    %5 = ballast.strided %arg0[1] [] [] : !ballast.ref<?x2xf32> to !ballast.ref<f32>
    %6 = ballast.strided_buffer %arg0 : !ballast.ref<?x2xf32>
    return
  }
  func.func @tags() {
    ballast.backup @all
    ballast.restore @all
    ballast.copy @all to @hashes
    %0 = ballast.peek @all, @plain : tensor<4xf32>
    %1 = ballast.has_backup @none
    ballast.drop @all
    return
  }
  func.func @buffers(%arg0: !ballast.ref<4xf32>, %arg1: index) {
    %0 = ballast.buffer %arg0 : !ballast.ref<4xf32>
    %1 = ballast.alloc(%arg1) : !ballast.ref<2x?xf32>
    ballast.load %arg0 into %0 : !ballast.ref<4xf32>
    ballast.store %0 into %arg0 : !ballast.ref<4xf32>
    ballast.peek_into @all, @plain, %0 : memref<4xf32>
    return
  }
}

{-#
  dialect_resources: {
    builtin: {
      bytes: "0x010000000507"
    }
  }
#-}
