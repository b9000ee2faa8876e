// A bad offset that is known while compiling is still an error only where it is reached.
// RUN: ballast-run %s --input [[1,2],[3,4]] --input 0 | FileCheck %s
// RUN: ballast-run %s --input [[1,2],[3,4]] --input 0 --reference | FileCheck %s
// CHECK: result 0: I32[2] = [1, 2]
// RUN: not ballast-run %s --input [[1,2],[3,4]] --input 1 2>&1 | FileCheck %s --check-prefix=BAD
// RUN: not ballast-run %s --input [[1,2],[3,4]] --input 2 2>&1 | FileCheck %s --check-prefix=BAD
// RUN: not ballast-run %s --input [[1,2],[3,4]] --input 3 2>&1 | FileCheck %s --check-prefix=BAD
// BAD: error: {{.*}}slice is out of bounds
!row = tensor<2xi32>
func.func @main(%t: tensor<2x2xi32>, %which: index) -> !row {
  %negative = arith.constant -3 : index
  %least = arith.constant -9223372036854775808 : index
  %huge = arith.constant 4611686018427387905 : index
  %r = scf.index_switch %which -> !row
  case 1 {
    %row = tensor.extract_slice %t[%negative, 0] [1, 2] [1, 1] : tensor<2x2xi32> to !row
    scf.yield %row : !row
  }
  case 2 {
    %row = tensor.extract_slice %t[%least, 0] [1, 2] [1, 1] : tensor<2x2xi32> to !row
    scf.yield %row : !row
  }
  case 3 {
    %row = tensor.extract_slice %t[%huge, 0] [1, 2] [1, 1] : tensor<2x2xi32> to !row
    scf.yield %row : !row
  }
  default {
    %row = tensor.extract_slice %t[0, 0] [1, 2] [1, 1] : tensor<2x2xi32> to !row
    scf.yield %row : !row
  }
  return %r : !row
}
