// RUN: ballast-opt %s --ballast-bufferize --remarks-output-file=%t.yaml -o /dev/null
// RUN: FileCheck %s < %t.yaml
// RUN: mlir-opt %plugin %s --pass-pipeline='builtin.module(ballast-bufferize)' -o /dev/null \
// RUN:   --remarks-output-file=%t.stock.yaml --remark-format=yaml --remarks-filter=ballast
// RUN: FileCheck %s < %t.stock.yaml

// CHECK: --- !Missed
// CHECK: Name: Returned
// CHECK: Line: [[@LINE+10]]
// CHECK: Function: main
// CHECK: copied out of a reference, because it is returned
// CHECK: Bytes: '24'
// CHECK: Suggestion: {{.*}}return only

// RUN: not ballast-opt %s --ballast-bufferize=in-place 2>&1 | FileCheck %s --check-prefix=OPTION
// RUN: not ballast-opt %s --ballast-cuda-pipeline=in-place 2>&1 | FileCheck %s --check-prefix=OPTION
// OPTION: error: cannot stay in place
func.func @main(%r: !ballast.ref<2x3xf32>) -> tensor<2x3xf32> {
  %value = ballast.read %r : tensor<2x3xf32>
  return %value : tensor<2x3xf32>
}
