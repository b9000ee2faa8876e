// A rollback moves only the chunks that were written. The table has 8 chunks of 256 KiB.

// DEFINE: %{run} = ballast-run %s --json --check-skipped
// DEFINE: %{moves} = FileCheck %s -D#CHUNKS

// RUN: %{run} --entry row --input 700 | %{moves}=1
// RUN: %{run} --entry row --input 700 %on_double | %{moves}=1
// RUN: %{run} --entry rows --input [2047,3,4,2047] | %{moves}=2
// RUN: %{run} --entry append --input 255 | %{moves}=4
// RUN: %{run} --entry append --input 0 | %{moves}=2
// RUN: %{run} --entry conditional --input false | %{moves}=0
// RUN: %{run} --entry conditional --input true | %{moves}=1
// RUN: %{run} --entry callee --input 700 | %{moves}=1
// CHECK: "results":[524288.0],
// CHECK-SAME: "backup_bytes":2097152,"restore_bytes":[[#mul(CHUNKS, 262144)]],

!table = !ballast.ref<2048x256xf32>
!row = !ballast.ref<256xf32>

ballast.parameter @table : tensor<2048x256xf32> = dense<1.0>
ballast.tag @good

func.func private @roll_back_and_sum() -> f32 {
  ballast.restore @good
  %table = ballast.get @table : !table
  %value = ballast.read %table : tensor<2048x256xf32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %sum = linalg.reduce { arith.addf } ins(%value : tensor<2048x256xf32>)
      outs(%zero : tensor<f32>) dimensions = [0, 1]
  %result = tensor.extract %sum[] : tensor<f32>
  return %result : f32
}

func.func private @double(%row: !row) {
  %value = ballast.read %row : tensor<256xf32>
  %twice = arith.addf %value, %value : tensor<256xf32>
  ballast.inplace %row = %twice : tensor<256xf32>
  return
}

func.func @row(%i: index) -> f32 {
  ballast.backup @good
  %table = ballast.get @table : !table
  %row = ballast.slice %table[%i, 0] [1, 256] [1, 1] : !table to !row
  %zeros = arith.constant dense<0.0> : tensor<256xf32>
  ballast.inplace %row = %zeros : tensor<256xf32>
  %sum = call @roll_back_and_sum() : () -> f32
  return %sum : f32
}

func.func @rows(%tokens: tensor<4xi64>) -> f32 {
  ballast.backup @good
  %table = ballast.get @table : !table
  %rows = ballast.rows %table[%tokens : tensor<4xi64>] : !table to !ballast.ref<4x256xf32>
  %zeros = arith.constant dense<0.0> : tensor<4x256xf32>
  ballast.inplace %rows = %zeros : tensor<4x256xf32>
  %sum = call @roll_back_and_sum() : () -> f32
  return %sum : f32
}

// As a cache of two heads, which gains three tokens from position %first.
func.func @append(%first: index) -> f32 {
  ballast.backup @good
  %table = ballast.get @table : !table
  %cache = ballast.reshape %table : !table to !ballast.ref<2x1024x256xf32>
  %zeros = arith.constant dense<0.0> : tensor<2x256xf32>
  %one = arith.constant 1 : index
  %three = arith.constant 3 : index
  %end = arith.addi %first, %three : index
  scf.for %at = %first to %end step %one {
    %slot = ballast.slice %cache[0, %at, 0] [2, 1, 256] [1, 1, 1]
        : !ballast.ref<2x1024x256xf32> to !ballast.ref<2x256xf32>
    ballast.inplace %slot = %zeros : tensor<2x256xf32>
  }
  %sum = call @roll_back_and_sum() : () -> f32
  return %sum : f32
}

func.func @conditional(%writes: i1) -> f32 {
  ballast.backup @good
  %table = ballast.get @table : !table
  scf.if %writes {
    %row = ballast.slice %table[5, 0] [1, 256] [1, 1] : !table to !row
    %zeros = arith.constant dense<0.0> : tensor<256xf32>
    ballast.inplace %row = %zeros : tensor<256xf32>
  }
  %sum = call @roll_back_and_sum() : () -> f32
  return %sum : f32
}

func.func @callee(%i: index) -> f32 {
  ballast.backup @good
  %table = ballast.get @table : !table
  %row = ballast.slice %table[%i, 0] [1, 256] [1, 1] : !table to !row
  call @double(%row) : (!row) -> ()
  %sum = call @roll_back_and_sum() : () -> f32
  return %sum : f32
}
