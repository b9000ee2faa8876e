// RUN: ballast-opt %s --ballast-bufferize --verify-diagnostics -o /dev/null

ballast.parameter @a : tensor<2xf32> = dense<[1.0, 2.0]>
ballast.parameter @b : tensor<2xf32> = dense<[3.0, 4.0]>

// RUN: ballast-run %s --json --entry returned | FileCheck %s --check-prefix=RETURNED
// RUN: ballast-run %s --json --reference --entry returned | FileCheck %s --check-prefix=RETURNED
// RETURNED{LITERAL}: "results":[[1.0, 2.0]],"stats"
func.func @returned() -> tensor<2xf32> {
  %a = ballast.get @a : !ballast.ref<2xf32>
  // expected-remark @below {{a 'tensor<2xf32>' is copied out of parameter @a, because it is returned}}
  %value = ballast.read %a : tensor<2xf32>
  return %value : tensor<2xf32>
}

// The old value is used after the write.
// RUN: ballast-run %s --json --entry replaced --input [1,2] --input [8,9] --input 1 \
// RUN:   | FileCheck %s --check-prefix=REPLACED
// RUN: ballast-run %s --json --reference --entry replaced --input [1,2] --input [8,9] --input 1 \
// RUN:   | FileCheck %s --check-prefix=REPLACED
// REPLACED: "results":[2.0],"stats"
func.func @replaced(%r: !ballast.ref<2xf32>, %x: tensor<2xf32>, %i: index) -> f32 {
  // expected-remark @below {{a 'tensor<2xf32>' is copied out of a reference, because the old value is read after the write}}
  %old = ballast.read %r : tensor<2xf32>
  // expected-note @below {{the write is here}}
  // expected-remark @below {{a 'tensor<2xf32>' is copied into a reference, because the program puts it there}}
  ballast.inplace %r = %x : tensor<2xf32>
  // expected-note @below {{the use that conflicts with it is here}}
  %element = tensor.extract %old[%i] : tensor<2xf32>
  return %element : f32
}

func.func private @clearThenPick(%x: tensor<2xf32>, %i: index) -> f32 {
  %a = ballast.get @a : !ballast.ref<2xf32>
  %zeros = arith.constant dense<0.0> : tensor<2xf32>
  ballast.inplace %a = %zeros : tensor<2xf32>
  call @observe() : () -> ()
  %element = tensor.extract %x[%i] : tensor<2xf32>
  return %element : f32
}

func.func private @observe() {
  %a = ballast.get @a : !ballast.ref<2xf32>
  %b = ballast.get @b : !ballast.ref<2xf32>
  %value = ballast.read %a : tensor<2xf32>
  // expected-remark @below {{is copied out of parameter @a into parameter @b}}
  ballast.inplace %b = %value : tensor<2xf32>
  return
}

// The callee overwrites the storage that its argument was read from.
// RUN: ballast-run %s --json --entry argument --input 1 | FileCheck %s --check-prefix=ARGUMENT
// RUN: ballast-run %s --json --reference --entry argument --input 1 \
// RUN:   | FileCheck %s --check-prefix=ARGUMENT
// ARGUMENT: "results":[2.0],"stats"
func.func @argument(%i: index) -> f32 {
  %a = ballast.get @a : !ballast.ref<2xf32>
  // expected-remark @below {{a 'tensor<2xf32>' is copied out of parameter @a, because the old value is read after the write}}
  %value = ballast.read %a : tensor<2xf32>
  // expected-note @below {{the write is here}}
  // expected-note @below {{the use that conflicts with it is here}}
  %element = call @clearThenPick(%value, %i) : (tensor<2xf32>, index) -> f32
  return %element : f32
}
