// RUN: ballast-opt %s --cse | FileCheck %s

ballast.parameter @w : tensor<2xf32>
ballast.tag @t
ballast.tag @u

// CHECK-LABEL: @equalViewsAndReadsMerge
// CHECK: return %[[VALUE:.*]], %[[VALUE]] :
func.func @equalViewsAndReadsMerge(%i: index) -> (tensor<1xf32>, tensor<1xf32>) {
  %a = ballast.get @w : !ballast.ref<2xf32>
  %b = ballast.get @w : !ballast.ref<2xf32>
  %u = ballast.slice %a[%i] [1] [1] : !ballast.ref<2xf32> to !ballast.ref<1xf32>
  %v = ballast.slice %b[%i] [1] [1] : !ballast.ref<2xf32> to !ballast.ref<1xf32>
  %0 = ballast.read %u : tensor<1xf32>
  %1 = ballast.read %v : tensor<1xf32>
  return %0, %1 : tensor<1xf32>, tensor<1xf32>
}

// CHECK-LABEL: @variablesStayApart
// CHECK-COUNT-2: ballast.var
func.func @variablesStayApart(%x: tensor<2xf32>) -> (!ballast.ref<2xf32>, !ballast.ref<2xf32>) {
  %a = ballast.var %x : tensor<2xf32>
  %b = ballast.var %x : tensor<2xf32>
  return %a, %b : !ballast.ref<2xf32>, !ballast.ref<2xf32>
}

// Another reference may name the same storage.
// CHECK-LABEL: @writesSeparateReads
// CHECK-COUNT-4: ballast.read
func.func @writesSeparateReads(%r: !ballast.ref<2xf32>, %other: !ballast.ref<2xf32>,
    %x: tensor<2xf32>)
    -> (tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) {
  %0 = ballast.read %r : tensor<2xf32>
  ballast.inplace %other = %x : tensor<2xf32>
  %1 = ballast.read %r : tensor<2xf32>
  ballast.swap %other, %r : tensor<2xf32>
  %2 = ballast.read %r : tensor<2xf32>
  ballast.restore @t
  %3 = ballast.read %r : tensor<2xf32>
  return %0, %1, %2, %3 : tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>
}

// CHECK-LABEL: @tagOpsSeparateQuestions
// CHECK-COUNT-4: ballast.has_backup
func.func @tagOpsSeparateQuestions() -> (i1, i1, i1, i1) {
  %0 = ballast.has_backup @t
  ballast.backup @t
  %1 = ballast.has_backup @t
  ballast.drop @t
  %2 = ballast.has_backup @t
  ballast.copy @u to @t
  %3 = ballast.has_backup @t
  return %0, %1, %2, %3 : i1, i1, i1, i1
}

// CHECK-LABEL: @backupSeparatesPeeks
// CHECK-COUNT-2: ballast.peek
func.func @backupSeparatesPeeks() -> (tensor<2xf32>, tensor<2xf32>) {
  %0 = ballast.peek @t, @w : tensor<2xf32>
  ballast.backup @t
  %1 = ballast.peek @t, @w : tensor<2xf32>
  return %0, %1 : tensor<2xf32>, tensor<2xf32>
}
