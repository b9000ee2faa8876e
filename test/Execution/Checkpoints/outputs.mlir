// No output of a run or a conversion destroys an input, and a refusal comes before the first call.

// DEFINE: %{tensors} = %python %S/../Inputs/tensors.py
// RUN: rm -rf %t && mkdir -p %t/files && cd %t/files && cp %s p.mlir
// RUN: %{tensors} base w=[1] spare=[0] head=[2] && %{tensors} x.npy x=[1] && cp x.npy x && echo '[5]' > keys
// RUN: ballast-run p.mlir --params base --input [1] --save run --max-shard-size 4
// RUN: ballast-checkpoint convert base model-00001-of-00001.safetensors
// RUN: echo '{"weight_map": {"w": "model-00001-of-00001.safetensors"}}' > model.safetensors.index.json
// RUN: ln -s p.mlir link && ln -s new dangling && ln base hard
// RUN: find . -type f -exec cksum {} + -o -print | sort > ../before

// DEFINE: %{run} = not ballast-run p.mlir --input @x
// DEFINE: %{destroys} = 2>&1 | FileCheck %s --check-prefix=DESTROYS
// DESTROYS: error: {{.*}} that would destroy the input
// RUN: %{run} --save ./p.mlir %{destroys}
// RUN: not ballast-run link --input [1] --save p.mlir %{destroys}
// RUN: %{run} --save x %{destroys}
// RUN: %{run} --params base --keys head=keys --save keys %{destroys}
// RUN: %{run} --tag best=base --save base %{destroys}
// RUN: %{run} --params . --save model-00001-of-00001.safetensors %{destroys}
// RUN: %{run} --params model-00001-of-00001.safetensors --save . %{destroys}
// RUN: not ballast-checkpoint convert base keys --keys head=keys %{destroys}
// RUN: not ballast-checkpoint convert . model-00001-of-00001.safetensors %{destroys}
// RUN: not ballast-checkpoint convert model-00001-of-00001.safetensors . %{destroys}

// DEFINE: %{overwrites} = 2>&1 | FileCheck %s --check-prefix=OVERWRITES
// OVERWRITES: error: --{{trace|memory-report}} would overwrite
// RUN: %{run} --trace link %{overwrites}
// RUN: %{run} --memory-report x %{overwrites}
// RUN: %{run} --params base --trace hard %{overwrites}
// RUN: %{run} --params base --keys head=keys --trace keys %{overwrites}
// RUN: %{run} --params run --no-tags --trace run.ballast-*.tag %{overwrites}
// RUN: %{run} --params run --trace run %{overwrites}
// RUN: %{run} --tag best=run --memory-report run.ballast-*-00002-of-*.safetensors %{overwrites}
// RUN: %{run} --save run --trace run.ballast-*.tag %{overwrites}
// RUN: %{run} --save new --trace dangling %{overwrites}
// RUN: %{run} --save new --trace ../files/new.index.json %{overwrites}
// RUN: %{run} --trace new --memory-report ./new %{overwrites}

// RUN: not ballast-checkpoint convert run run --tag best 2>&1 | FileCheck %s --check-prefix=PART
// PART: error: {{.*}} that would lose what was left out

// RUN: %{run} --save new --trace ../trace 2>&1 | FileCheck %s --check-prefix=UNSET
// RUN: not grep '"cat":"op"' ../trace
// UNSET: error: cannot save to 'new': parameter 'spare' has no value

// RUN: find . -type f -exec cksum {} + -o -print | sort | diff ../before -

// A run that resumes keeps the tensors and tags that it does not use.
// RUN: %{tensors} more w=[1] spare=[0] head=[2]
// RUN: ballast-run p.mlir --input [1] --params more --save more
// RUN: ballast-run p.mlir --input [1] --params more --save more --no-tags --repeat 3 --save-every 1
// RUN: %{tensors} more | FileCheck %s --check-prefix=KEPT
// RUN: ballast-checkpoint convert more best --tag best && %{tensors} best | FileCheck %s --check-prefix=BEST
// KEPT: head [2.0]
// KEPT: w [5.0]
// BEST: w [1.0]

// A parameter that only a tag has a value for does not cost the run.
// RUN: ballast-run p.mlir --entry idle --tag best=more --save idle 2>&1 | FileCheck %s --check-prefix=IDLE
// RUN: ballast-checkpoint convert idle best --tag best && %{tensors} best | FileCheck %s --check-prefix=SAME
// IDLE: warning: parameter 'spare' was never restored, and is saved with no value
// SAME: w [5.0]

// The old file beside a converted one has the same weights, but not those of a later run.
// RUN: mkdir hub && cp more hub/pytorch_model.bin && ballast-checkpoint convert hub hub
// RUN: %{run} --params hub --save hub 2>&1 | FileCheck %s --check-prefix=RIVAL
// RIVAL: error: {{.*}} old weights in 'pytorch_model.bin'

ballast.parameter @w : tensor<1xf32> = dense<0.0>
ballast.parameter @spare : tensor<1xf32>
ballast.tag @best

func.func @main(%x: tensor<1xf32>) {
  ballast.backup @best
  %w = ballast.get @w : !ballast.ref<1xf32>
  %old = ballast.read %w : tensor<1xf32>
  %new = arith.addf %old, %x : tensor<1xf32>
  ballast.inplace %w = %new : tensor<1xf32>
  return
}

func.func @idle() {
  return
}
