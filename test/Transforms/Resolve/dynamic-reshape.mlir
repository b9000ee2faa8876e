// RUN: ballast-run %s --json --entry sizes --input [[1,2,3],[4,5,6]] --input 3 --input 2 \
// RUN:   | FileCheck %s --check-prefix=SIZES
// RUN: ballast-run %s --json --reference --entry sizes --input [[1,2,3],[4,5,6]] --input 3 \
// RUN:   --input 2 | FileCheck %s --check-prefix=SIZES
// RUN: ballast-run %s --json %on_double --entry sizes --input [[1,2,3],[4,5,6]] --input 3 \
// RUN:   --input 2 | FileCheck %s --check-prefix=SIZES
// SIZES{LITERAL}: "results":[[[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]],2],"stats"
// RUN: not ballast-run %s --entry sizes --input [[1,2,3],[4,5,6]] --input 4 --input 2 2>&1 \
// RUN:   | FileCheck %s --check-prefix=COUNT
// RUN: not ballast-run %s --reference --entry sizes --input [[1,2,3],[4,5,6]] --input 4 \
// RUN:   --input 2 2>&1 | FileCheck %s --check-prefix=COUNT
// COUNT: error: {{.*}}{{cannot reshape a view|changes the number of elements}}
// RUN: not ballast-run %s --entry sizes --input [[1,2,3],[4,5,6]] --input=-3 --input=-2 2>&1 \
// RUN:   | FileCheck %s --check-prefix=NEGATIVE
// RUN: not ballast-run %s --reference --entry sizes --input [[1,2,3],[4,5,6]] --input=-3 \
// RUN:   --input=-2 2>&1 | FileCheck %s --check-prefix=NEGATIVE
// NEGATIVE: error: {{.*}}{{cannot reshape a view|changes the number of elements}}
func.func @sizes(%r: !ballast.ref<?x3xf32>, %m: index, %n: index) -> (tensor<?x?xf32>, index) {
  %grid = ballast.reshape %r [%m, %n] : !ballast.ref<?x3xf32> to !ballast.ref<?x?xf32>
  %columns = ballast.dim %grid, 1 : !ballast.ref<?x?xf32>
  %value = ballast.read %grid : tensor<?x?xf32>
  return %value, %columns : tensor<?x?xf32>, index
}

// RUN: ballast-run %s --json --entry inferred --input [1,2,3,4] --input [8,9] \
// RUN:   | FileCheck %s --check-prefix=INFERRED
// RUN: ballast-run %s --json --reference --entry inferred --input [1,2,3,4] --input [8,9] \
// RUN:   | FileCheck %s --check-prefix=INFERRED
// INFERRED{LITERAL}: "results":[[1.0, 8.0, 3.0, 9.0]],"stats"
// RUN: not ballast-run %s --entry inferred --input [1,2,3] --input [8] 2>&1 \
// RUN:   | FileCheck %s --check-prefix=REMAINDER
// RUN: not ballast-run %s --reference --entry inferred --input [1,2,3] --input [8] 2>&1 \
// RUN:   | FileCheck %s --check-prefix=REMAINDER
// REMAINDER: error: {{.*}}{{cannot reshape a view|changes the number of elements}}
func.func @inferred(%r: !ballast.ref<?xf32>, %x: tensor<?xf32>) -> tensor<?xf32> {
  %pairs = ballast.reshape %r : !ballast.ref<?xf32> to !ballast.ref<?x2xf32>
  %count = ballast.dim %pairs, 0 : !ballast.ref<?x2xf32>
  %seconds = ballast.slice %pairs[0, 1] [%count, 1] [1, 1]
      : !ballast.ref<?x2xf32> to !ballast.ref<?xf32>
  ballast.inplace %seconds = %x : tensor<?xf32>
  %now = ballast.read %r : tensor<?xf32>
  return %now : tensor<?xf32>
}
