// RUN: ballast-opt %s --canonicalize | FileCheck %s

// CHECK-LABEL: @staticDimension
// CHECK: %[[THREE:.*]] = arith.constant 3 : index
// CHECK-NEXT: %[[DYNAMIC:.*]] = ballast.dim %arg0, 1
// CHECK-NEXT: return %[[THREE]], %[[DYNAMIC]]
func.func @staticDimension(%r: !ballast.ref<3x?xf32>) -> (index, index) {
  %rows = ballast.dim %r, 0 : !ballast.ref<3x?xf32>
  %columns = ballast.dim %r, 1 : !ballast.ref<3x?xf32>
  return %rows, %columns : index, index
}

// CHECK-LABEL: @wholeSlice
// CHECK-NEXT: %[[REVERSED:.*]] = ballast.slice %arg0[3] [4] [-1]
// CHECK-NEXT: return %arg0, %[[REVERSED]]
func.func @wholeSlice(%r: !ballast.ref<4xf32>) -> (!ballast.ref<4xf32>, !ballast.ref<4xf32>) {
  %whole = ballast.slice %r[0] [4] [1] : !ballast.ref<4xf32> to !ballast.ref<4xf32>
  %reversed = ballast.slice %r[3] [4] [-1] : !ballast.ref<4xf32> to !ballast.ref<4xf32>
  return %whole, %reversed : !ballast.ref<4xf32>, !ballast.ref<4xf32>
}

// CHECK-LABEL: @constantOperands
// CHECK: ballast.slice %arg0[1] [%c2] [2] : !ballast.ref<4xf32> to !ballast.ref<?xf32>
func.func @constantOperands(%r: !ballast.ref<4xf32>) -> !ballast.ref<?xf32> {
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %v = ballast.slice %r[%c1] [%c2] [%c2] : !ballast.ref<4xf32> to !ballast.ref<?xf32>
  return %v : !ballast.ref<?xf32>
}

// Folding any of these would make an op that does not verify.
// CHECK-LABEL: @badConstantsStayOperands
// CHECK: ballast.slice %arg0[%c3] [2] [1]
// CHECK-NEXT: ballast.slice %arg0[%c-1] [2] [1]
// CHECK-NEXT: ballast.slice %arg0[0] [2] [%c0]
// CHECK-NEXT: ballast.slice %arg0[0] [2] [%c-9223372036854775808]
func.func @badConstantsStayOperands(%r: !ballast.ref<4xf32>)
    -> (!ballast.ref<2xf32>, !ballast.ref<2xf32>, !ballast.ref<2xf32>, !ballast.ref<2xf32>) {
  %far = arith.constant 3 : index
  %negative = arith.constant -1 : index
  %zero = arith.constant 0 : index
  %least = arith.constant -9223372036854775808 : index
  %0 = ballast.slice %r[%far] [2] [1] : !ballast.ref<4xf32> to !ballast.ref<2xf32>
  %1 = ballast.slice %r[%negative] [2] [1] : !ballast.ref<4xf32> to !ballast.ref<2xf32>
  %2 = ballast.slice %r[0] [2] [%zero] : !ballast.ref<4xf32> to !ballast.ref<2xf32>
  %3 = ballast.slice %r[0] [2] [%least] : !ballast.ref<4xf32> to !ballast.ref<2xf32>
  return %0, %1, %2, %3
      : !ballast.ref<2xf32>, !ballast.ref<2xf32>, !ballast.ref<2xf32>, !ballast.ref<2xf32>
}

// CHECK-LABEL: @reshapeThereAndBack
// CHECK-NEXT: return %arg0
func.func @reshapeThereAndBack(%r: !ballast.ref<2x3xf32>) -> !ballast.ref<2x3xf32> {
  %flat = ballast.reshape %r : !ballast.ref<2x3xf32> to !ballast.ref<6xf32>
  %back = ballast.reshape %flat : !ballast.ref<6xf32> to !ballast.ref<2x3xf32>
  return %back : !ballast.ref<2x3xf32>
}

// CHECK-LABEL: @reshapeKeepsItsCheck
// CHECK-NEXT: ballast.reshape %arg0 [%arg1]
func.func @reshapeKeepsItsCheck(%r: !ballast.ref<?xf32>, %n: index) -> !ballast.ref<?xf32> {
  %v = ballast.reshape %r [%n] : !ballast.ref<?xf32> to !ballast.ref<?xf32>
  return %v : !ballast.ref<?xf32>
}

// The two permutations do not commute.
// CHECK-LABEL: @transposesCompose
// CHECK-NEXT: ballast.transpose %arg0 [1, 2, 0] : !ballast.ref<2x3x4xf32> to !ballast.ref<3x4x2xf32>
func.func @transposesCompose(%r: !ballast.ref<2x3x4xf32>) -> !ballast.ref<3x4x2xf32> {
  %0 = ballast.transpose %r [1, 0, 2] : !ballast.ref<2x3x4xf32> to !ballast.ref<3x2x4xf32>
  %1 = ballast.transpose %0 [0, 2, 1] : !ballast.ref<3x2x4xf32> to !ballast.ref<3x4x2xf32>
  return %1 : !ballast.ref<3x4x2xf32>
}

// CHECK-LABEL: @transposesCancel
// CHECK-NEXT: %[[ONCE:.*]] = ballast.transpose %arg0 [1, 0]
// CHECK-NEXT: return %[[ONCE]], %arg0
func.func @transposesCancel(%r: !ballast.ref<2x2xf32>)
    -> (!ballast.ref<2x2xf32>, !ballast.ref<2x2xf32>) {
  %once = ballast.transpose %r [1, 0] : !ballast.ref<2x2xf32> to !ballast.ref<2x2xf32>
  %twice = ballast.transpose %once [1, 0] : !ballast.ref<2x2xf32> to !ballast.ref<2x2xf32>
  return %once, %twice : !ballast.ref<2x2xf32>, !ballast.ref<2x2xf32>
}

// CHECK-LABEL: @bitcastsCancel
// CHECK-NEXT: return %arg0, %arg0, %arg0
func.func @bitcastsCancel(%r: !ballast.ref<2xf32>)
    -> (!ballast.ref<2xf32>, !ballast.ref<2xf32>, !ballast.ref<2xf32>) {
  %same = ballast.bitcast %r : !ballast.ref<2xf32> to !ballast.ref<2xf32>
  %bytes = ballast.bitcast %r : !ballast.ref<2xf32> to !ballast.ref<2x4xi8>
  %joined = ballast.bitcast %bytes : !ballast.ref<2x4xi8> to !ballast.ref<2xf32>
  %wide = ballast.bitcast %r : !ballast.ref<2xf32> to !ballast.ref<i64>
  %split = ballast.bitcast %wide : !ballast.ref<i64> to !ballast.ref<2xf32>
  return %same, %joined, %split : !ballast.ref<2xf32>, !ballast.ref<2xf32>, !ballast.ref<2xf32>
}

// One bitcast would give another shape.
// CHECK-LABEL: @narrowingTwiceStays
// CHECK-NEXT: %[[HALVES:.*]] = ballast.bitcast %arg0
// CHECK-NEXT: ballast.bitcast %[[HALVES]]
func.func @narrowingTwiceStays(%r: !ballast.ref<f32>) -> !ballast.ref<2x2xi8> {
  %halves = ballast.bitcast %r : !ballast.ref<f32> to !ballast.ref<2xi16>
  %bytes = ballast.bitcast %halves : !ballast.ref<2xi16> to !ballast.ref<2x2xi8>
  return %bytes : !ballast.ref<2x2xi8>
}
