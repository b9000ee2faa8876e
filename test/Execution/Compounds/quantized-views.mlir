// RUN: ballast-run %s --input [0.25,0.75,-1000,1000,-0.25,1.3] | FileCheck %s
// RUN: ballast-run %s --input [0.25,0.75,-1000,1000,-0.25,1.3] --reference | FileCheck %s
// RUN: ballast-run %s --input [0.25,0.75,-1000,1000,-0.25,1.3] %on_double | FileCheck %s

!narrow = !quant.uniform<i8<-8:7>:f32, 0.5:1>
!rows = !quant.uniform<u8:f16:0, {0.5:10, 2.0:200}>

// Ties go to even before the zero point is added, and the range is the type's.
// CHECK: I8[6] = [1, 3, -8, 7, 1, 4]
// Two casts in a row still round.
// CHECK: F32[6] = [0.0, 1.0, -4.5, 3.0, 0.0, 1.5]
// CHECK: F32 = 1.0
// CHECK{LITERAL}: F16[2, 3] = [[0.0, 1.0, 0.0], [110.0, 0.0, 110.0]]
func.func @main(%x: tensor<6xf32>) -> (tensor<6xi8>, tensor<6xf32>, f32, tensor<2x3xf16>) {
  %q = quant.qcast %x : tensor<6xf32> to tensor<6x!narrow>
  %bits = quant.scast %q : tensor<6x!narrow> to tensor<6xi8>
  %back = quant.dcast %q : tensor<6x!narrow> to tensor<6xf32>
  %r = ballast.var %q : tensor<6x!narrow>
  %second = ballast.strided %r[1] [] [] : !ballast.ref<6x!narrow> to !ballast.ref<!narrow>
  %held = ballast.read %second : tensor<!narrow>
  %element = tensor.extract %held[] : tensor<!narrow>
  %scalar = quant.dcast %element : !narrow to f32

  %halves = arith.truncf %x : tensor<6xf32> to tensor<6xf16>
  %grid = tensor.expand_shape %halves [[0, 1]] output_shape [2, 3] : tensor<6xf16> into tensor<2x3xf16>
  %weights = quant.qcast %grid : tensor<2x3xf16> to tensor<2x3x!rows>
  %w = ballast.var %weights : tensor<2x3x!rows>
  %left = ballast.slice %w[0, 0] [2, 1] [1, 1] : !ballast.ref<2x3x!rows> to !ballast.ref<2x!rows>
  %right = ballast.slice %w[0, 2] [2, 1] [1, 1] : !ballast.ref<2x3x!rows> to !ballast.ref<2x!rows>
  %column = ballast.read %left : tensor<2x!rows>
  ballast.inplace %right = %column : tensor<2x!rows>
  %now = ballast.read %w : tensor<2x3x!rows>
  %dense = quant.dcast %now : tensor<2x3x!rows> to tensor<2x3xf16>
  return %bits, %back, %scalar, %dense : tensor<6xi8>, tensor<6xf32>, f32, tensor<2x3xf16>
}
