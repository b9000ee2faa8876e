// RUN: ballast-opt %s --ballast-functionalize --ballast-prepare-for-backend --verify-diagnostics \
// RUN:   | FileCheck %s

ballast.parameter @cache : tensor<2x1024x4xf32>
// expected-warning @below {{parameter "m" has 'ballast.in_place', but @momentum returns it in a new buffer}}
ballast.parameter @m : tensor<4xf32> attributes {ballast.in_place}
ballast.parameter @w : tensor<4xf32>
ballast.tag @t covers [@w]

// The cache is transposed only in the view.
// CHECK-LABEL: @append
// CHECK-SAME: %[[CACHE:[a-z0-9]+]]: tensor<2x1024x4xf32> {ballast.name = "cache", ballast.result = 0 : i64, iree.abi.consume})
// CHECK-NOT: linalg
// CHECK: tensor.insert_slice %{{.*}} into %[[CACHE]][0, %{{.*}}, 0] [2, 1, 4] [1, 1, 1]
// CHECK-NOT: linalg
func.func @append(%position: tensor<1xi64>, %key: tensor<1x2x4xf32>) {
  %cache = ballast.get @cache : !ballast.ref<2x1024x4xf32>
  %tokens = ballast.transpose %cache [1, 0, 2] : !ballast.ref<2x1024x4xf32> to !ballast.ref<1024x2x4xf32>
  %row = ballast.rows %tokens[%position : tensor<1xi64>] : !ballast.ref<1024x2x4xf32> to !ballast.ref<1x2x4xf32>
  ballast.inplace %row = %key : tensor<1x2x4xf32>
  return
}

// A slice of dynamic size may be all of the tensor, so the inserted value gets a buffer of its own.
// CHECK-LABEL: @fill
// CHECK-SAME: iree.abi.consume
// CHECK: %[[OLD:.*]] = tensor.extract_slice
// CHECK: %[[COPY:.*]] = linalg.generic {{.*}} ins(%{{.*}}, %[[OLD]] :
// CHECK: %[[NEW:.*]] = tensor.insert_slice %[[COPY]] into
// CHECK-NEXT: return %[[NEW]]
func.func @fill(%keys: tensor<2x?x4xf32>, %count: index) {
  %cache = ballast.get @cache : !ballast.ref<2x1024x4xf32>
  %front = ballast.slice %cache[0, 0, 0] [2, %count, 4] [1, 1, 1] : !ballast.ref<2x1024x4xf32> to !ballast.ref<2x?x4xf32>
  ballast.inplace %front = %keys : tensor<2x?x4xf32>
  return
}

// CHECK-LABEL: @loop
// CHECK-SAME: %arg0: tensor<8xf32> {ballast.result = 0 : i64, iree.abi.consume}
// CHECK: scf.while
// CHECK: } do {
// CHECK: %[[SAME:.*]] = scf.if
// CHECK: tensor.insert_slice %arg1 into %[[SAME]]
func.func @loop(%r: !ballast.ref<8xf32>, %x: tensor<f32>, %count: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.while (%i = %c0) : (index) -> index {
    %more = arith.cmpi ult, %i, %count : index
    scf.condition(%more) %i : index
  } do {
  ^bb0(%i: index):
    %one = ballast.slice %r[%i] [1] [1] : !ballast.ref<8xf32> to !ballast.ref<f32>
    ballast.inplace %one = %x : tensor<f32>
    %next = arith.addi %i, %c1 : index
    scf.yield %next : index
  }
  return
}

// Only `w` may be overwritten as it is computed: its new value is computed from the old `m` too.
// CHECK-LABEL: @momentum
// CHECK-SAME: ballast.name = "m", ballast.result = 0 : i64}
// CHECK-SAME: ballast.name = "w", ballast.result = 1 : i64, iree.abi.output = 1 : index}
func.func @momentum(%g: tensor<4xf32>) {
  %m = ballast.get @m : !ballast.ref<4xf32>
  %w = ballast.get @w : !ballast.ref<4xf32>
  %m0 = ballast.read %m : tensor<4xf32>
  %w0 = ballast.read %w : tensor<4xf32>
  %m1 = arith.addf %m0, %g : tensor<4xf32>
  %w1 = arith.subf %w0, %m1 : tensor<4xf32>
  ballast.inplace %m = %m1 : tensor<4xf32>
  ballast.inplace %w = %w1 : tensor<4xf32>
  return
}

// CHECK-LABEL: @transposed
// CHECK-NOT: iree.abi
// CHECK: return
func.func @transposed(%r: !ballast.ref<4x4xf32>) {
  %columns = ballast.transpose %r [1, 0] : !ballast.ref<4x4xf32> to !ballast.ref<4x4xf32>
  %old = ballast.read %columns : tensor<4x4xf32>
  ballast.inplace %r = %old : tensor<4x4xf32>
  return
}

// CHECK-LABEL: @backup
// CHECK-SAME: ballast.name = "t/w", ballast.result = 1 : i64, {{[^%]*}} iree.abi.output = 1 : index}
// CHECK-SAME: {ballast.name = "w"})
func.func @backup() {
  ballast.backup @t
  return
}

// A call that fails leaves the tag as it was.
// CHECK-LABEL: @backup_and_check
// CHECK-NOT: iree.abi
// CHECK: return
func.func @backup_and_check(%holds: i1) {
  ballast.backup @t
  cf.assert %holds, "as asked"
  return
}
