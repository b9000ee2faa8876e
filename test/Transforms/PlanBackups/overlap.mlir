// RUN: ballast-opt %s --ballast-plan-backups=overlap-backups --verify-diagnostics | FileCheck %s

// Bufferization remarks on each copy that it needs, and none stands in for the parameter.
// RUN: ballast-opt %s --ballast-plan-backups=overlap-backups --ballast-bufferize -o /dev/null 2>&1 \
// RUN:   | FileCheck %s --check-prefix=COPIES --implicit-check-not='{{out of parameter|aside}}'
// COPIES: overlaps

// RUN: ballast-opt %s --ballast-plan-backups 2>/dev/null \
// RUN:   | FileCheck %s --check-prefix=DEFAULT --implicit-check-not='backup async'
// DEFAULT: ballast.restore async

ballast.parameter @w : tensor<2x2xf32>
ballast.parameter @other : tensor<2x2xf32>
ballast.tag @t covers [@w]

// CHECK-LABEL: @untilTheFirstRead
// CHECK: ballast.restore async @t
// CHECK: math.exp
// CHECK-NEXT: math.sin
// CHECK-NEXT: ballast.await restore @t
// CHECK-NEXT: ballast.read
func.func @untilTheFirstRead(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %w = ballast.get @w : !ballast.ref<2x2xf32>
  %0 = math.exp %x : tensor<2x2xf32>
  // expected-remark @+2 {{restore of @t overlaps the compute before and after it, and is awaited ahead of 'ballast.read'}}
  // expected-remark @+1 {{stays}}
  ballast.restore @t
  %1 = math.sin %0 : tensor<2x2xf32>
  %now = ballast.read %w : tensor<2x2xf32>
  %2 = arith.addf %1, %now : tensor<2x2xf32>
  return %2 : tensor<2x2xf32>
}

// CHECK-LABEL: @belowTheUsesOfARead
// CHECK: linalg.matmul
// CHECK-NEXT: ballast.restore async @t
// CHECK-NEXT: math.exp
func.func @belowTheUsesOfARead(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %w = ballast.get @w : !ballast.ref<2x2xf32>
  %old = ballast.read %w : tensor<2x2xf32>
  %0 = linalg.matmul ins(%old, %x : tensor<2x2xf32>, tensor<2x2xf32>)
                     outs(%x : tensor<2x2xf32>) -> tensor<2x2xf32>
  %1 = math.exp %0 : tensor<2x2xf32>
  // expected-remark @+2 {{overlaps the compute before it}}
  // expected-remark @+1 {{stays}}
  ballast.restore @t
  return %1 : tensor<2x2xf32>
}

// The fill and the second product run in the parameter's buffer.
// CHECK-LABEL: @aheadOfTheUpdate
// CHECK: ballast.backup async @t
// CHECK: linalg.matmul
// CHECK: ballast.await backup @t
// CHECK-NEXT: linalg.fill
func.func @aheadOfTheUpdate(%x: tensor<2x2xf32>, %zero: f32) {
  %w = ballast.get @w : !ballast.ref<2x2xf32>
  // expected-remark @+2 {{backup of @t overlaps the compute after it, and is awaited ahead of 'linalg.fill'}}
  // expected-remark @+1 {{stays}}
  ballast.backup @t
  %old = ballast.read %w : tensor<2x2xf32>
  %0 = linalg.matmul ins(%old, %x : tensor<2x2xf32>, tensor<2x2xf32>)
                     outs(%x : tensor<2x2xf32>) -> tensor<2x2xf32>
  %empty = tensor.empty() : tensor<2x2xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<2x2xf32>) -> tensor<2x2xf32>
  %new = linalg.matmul ins(%0, %x : tensor<2x2xf32>, tensor<2x2xf32>)
                       outs(%zeros : tensor<2x2xf32>) -> tensor<2x2xf32>
  ballast.inplace %w = %new : tensor<2x2xf32>
  return
}

// An await between the product and its write would have it computed aside.
// CHECK-LABEL: @outsideOtherUpdates
// CHECK-NOT: async
// CHECK: return
func.func @outsideOtherUpdates(%x: tensor<2x2xf32>) {
  %w = ballast.get @w : !ballast.ref<2x2xf32>
  %other = ballast.get @other : !ballast.ref<2x2xf32>
  // expected-remark @+1 {{stays}}
  ballast.backup @t
  %old = ballast.read %other : tensor<2x2xf32>
  %new = linalg.matmul ins(%x, %x : tensor<2x2xf32>, tensor<2x2xf32>)
                       outs(%old : tensor<2x2xf32>) -> tensor<2x2xf32>
  ballast.inplace %w = %x : tensor<2x2xf32>
  ballast.inplace %other = %new : tensor<2x2xf32>
  return
}

// Fusion will make one op of these two, which needs the slice in its buffer.
// CHECK-LABEL: @outsideAFusedUpdate
// CHECK-NOT: async
// CHECK: return
func.func @outsideAFusedUpdate() {
  %w = ballast.get @w : !ballast.ref<2x2xf32>
  // expected-remark @+1 {{stays}}
  ballast.backup @t
  %old = ballast.read %w : tensor<2x2xf32>
  %row = tensor.extract_slice %old[1, 0] [1, 2] [1, 1] : tensor<2x2xf32> to tensor<1x2xf32>
  %0 = math.exp %row : tensor<1x2xf32>
  %1 = arith.addf %0, %row : tensor<1x2xf32>
  %new = tensor.insert_slice %1 into %old[1, 0] [1, 2] [1, 1] : tensor<1x2xf32> into tensor<2x2xf32>
  ballast.inplace %w = %new : tensor<2x2xf32>
  return
}

// CHECK-LABEL: @belowACheck
// CHECK: cf.assert
// CHECK-NEXT: ballast.restore @t
func.func @belowACheck(%x: tensor<2x2xf32>, %c: i1) -> tensor<2x2xf32> {
  %0 = math.exp %x : tensor<2x2xf32>
  cf.assert %c, "no"
  // expected-remark @+1 {{no compute can overlap it}}
  ballast.restore @t
  return %0 : tensor<2x2xf32>
}

// If the compute runs out of memory, the tag has to hold the backup before.
// CHECK-LABEL: @backupBelowCompute
// CHECK-NEXT: math.exp
// CHECK-NEXT: ballast.backup @t
func.func @backupBelowCompute(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %0 = math.exp %x : tensor<2x2xf32>
  // expected-remark @+1 {{stays}}
  ballast.backup @t
  return %0 : tensor<2x2xf32>
}
