// Two calls, a save and three more calls give what five calls give: parameters, tags and sharing.

// DEFINE: %{run} = ballast-run %s
// DEFINE: %{how} =
// DEFINE: %{saving} =
// DEFINE: %{resume} = rm -rf %t && mkdir %t \
// DEFINE:   && %{run} %{how} --repeat 5 --save %t/whole.safetensors > %t/whole.txt \
// DEFINE:   && %{run} %{how} --repeat 2 --save %t/part.safetensors %{saving} \
// DEFINE:   && %{run} %{how} --repeat 3 --save %t/part.safetensors %{saving} \
// DEFINE:        --params %t/part.safetensors --strict > %t/part.txt \
// DEFINE:   && FileCheck %s < %t/whole.txt && FileCheck %s < %t/part.txt \
// DEFINE:   && ballast-checkpoint diff %t/whole.safetensors %t/part.safetensors \
// DEFINE:   && ballast-checkpoint list %t/part.safetensors | FileCheck %s --check-prefix=LIST

// RUN: %{resume}
// REDEFINE: %{how} = --reference
// RUN: %{resume}
// REDEFINE: %{how} = %on_double
// RUN: %{resume}
// REDEFINE: %{how} = --map
// REDEFINE: %{saving} = --max-shard-size 16 --save-every 1
// RUN: %{resume}

// The first row of @w takes the sum of its last two values, so it needs @old to go on.
// CHECK: result 0: F32[2, 2] = {{\[}}[13.0, 26.0], [3.0, 4.0]]
// CHECK: result 1: F32[2] = [1.0, 2.0]
// CHECK: result 2: F32[2] = [0.0, 33.0]

// LIST:      cams (keyed)
// LIST-NEXT: frozen (frozen)
// LIST-NEXT: head (tied to 'w')
// LIST-NEXT: row (view of 'w')
// LIST-NEXT: w
// LIST-DAG:  tag 'first'
// LIST-DAG:  tag 'old'
// LIST-DAG:  tag 'same': hashes of 1 tensor

// With no saved tags, the program starts them again.
// RUN: %{run} --params %t/part.safetensors --no-tags | FileCheck %s --check-prefix=FRESH
// FRESH: result 0: F32[2, 2] = {{\[}}[26.0, 52.0], [3.0, 4.0]]
// FRESH: result 1: F32[2] = [13.0, 26.0]

// Any checkpoint goes straight into a tag, and the live values stay.
// RUN: %python %S/../Inputs/tensors.py %t/ref.safetensors module.head=[[7,8],[9,9]]
// RUN: %{run} --entry compare --tag old=%t/ref.safetensors --rename module.= \
// RUN:   | FileCheck %s --check-prefix=TAG
// TAG: result 0: F32[2] = [1.0, 2.0]
// TAG: result 1: F32[2] = [7.0, 8.0]

// RUN: not %{run} --tag new=%t/ref.safetensors 2>&1 | FileCheck %s --check-prefix=UNDECLARED
// UNDECLARED: error: cannot load {{.*}} into tag 'new': no such tag is declared

// Files in format version 1 keep opening. Never write them again.
// RUN: %{run} --repeat 3 --params %S/Inputs/version1/single.safetensors | FileCheck %s
// RUN: %{run} --repeat 3 --params %S/Inputs/version1/sharded.safetensors | FileCheck %s
// RUN: %{run} --repeat 3 --params %S/Inputs/version1/checksums.safetensors --strict | FileCheck %s

ballast.parameter @w : tensor<2x2xf32> = dense<[[1.0, 2.0], [3.0, 4.0]]>
    attributes {aliases = ["head"]}
ballast.view @row of @w [0] [2] [1] : tensor<2xf32>
ballast.parameter @frozen : tensor<3xi32> = dense<7> attributes {trainable = false}
ballast.parameter @cams : tensor<?xf32> = dense<[0.0, 2.0]> : tensor<2xf32>
    attributes {keys = ["right", "left"]}
ballast.tag @first
ballast.tag @old covers [@w]
ballast.tag @same covers [@frozen] verify_only

func.func @main() -> (!ballast.ref<2x2xf32>, tensor<2xf32>, !ballast.ref<?xf32>) {
  %started = ballast.has_backup @first
  scf.if %started {
  } else {
    ballast.backup @first
    ballast.backup @old
    ballast.backup @same
  }
  ballast.restore @same

  %row = ballast.get @row : !ballast.ref<2xf32>
  %before = ballast.peek @old, @row : tensor<2xf32>
  %now = ballast.read %row : tensor<2xf32>
  ballast.backup @old
  %next = arith.addf %before, %now : tensor<2xf32>
  ballast.inplace %row = %next : tensor<2xf32>

  %cams = ballast.get @cams : !ballast.ref<?xf32>
  %rows = ballast.lookup @cams ["left"] : tensor<1xi64>
  %left = ballast.rows %cams[%rows : tensor<1xi64>] : !ballast.ref<?xf32> to !ballast.ref<1xf32>
  %seen = ballast.read %left : tensor<1xf32>
  %step = tensor.extract_slice %next[0] [1] [1] : tensor<2xf32> to tensor<1xf32>
  %sum = arith.addf %seen, %step : tensor<1xf32>
  ballast.inplace %left = %sum : tensor<1xf32>

  %w = ballast.capture "head" : !ballast.ref<2x2xf32>
  %start = ballast.peek @first, @row : tensor<2xf32>
  return %w, %start, %cams : !ballast.ref<2x2xf32>, tensor<2xf32>, !ballast.ref<?xf32>
}

func.func @compare() -> (!ballast.ref<2xf32>, tensor<2xf32>) {
  %row = ballast.get @row : !ballast.ref<2xf32>
  %old = ballast.peek @old, @row : tensor<2xf32>
  return %row, %old : !ballast.ref<2xf32>, tensor<2xf32>
}
