// DEFINE: %{refused} = 2>&1 | FileCheck %s --match-full-lines --check-prefix

// RUN: not ballast-run %s --repeat 0 %{refused}=REPEAT
// REPEAT: error: --repeat needs a count of 1 or more
// RUN: not ballast-run %s --reference --device cuda %{refused}=REFERENCE
// REFERENCE: error: --reference runs on the host; leave out --device cuda
// RUN: not ballast-run %s --cuda-library %cuda_double %{refused}=LIBRARY
// LIBRARY: error: --cuda-library and --cuda-host-compute need --device cuda
// RUN: not ballast-run %s --device cuda --cuda-host-compute %{refused}=COMPUTE
// COMPUTE: error: --cuda-host-compute needs a --cuda-library whose device memory the host can address
// RUN: not ballast-run %s --blas libopenblas.so.0 --device cuda %{refused}=HOST
// RUN: not ballast-run %s --count-copies --device cuda %{refused}=HOST
// HOST: error: --blas and --count-copies run on the host; leave out --device cuda
// RUN: not ballast-run %s --blas= %{refused}=UNNAMED
// UNNAMED: error: --blas needs a file name
// RUN: not ballast-run %s --blas %t.absent %{refused}=NO_BLAS
// NO_BLAS: error: cannot use '{{.*}}.absent' as a BLAS: {{.*}}No such file or directory
// RUN: not ballast-run %s --blas libm.so.6 %{refused}=NOT_BLAS
// NOT_BLAS: error: cannot use 'libm.so.6' as a BLAS: it has no function 'cblas_sgemm'
// RUN: not ballast-run %s --copy-threads=-1 %{refused}=THREADS
// THREADS: error: cannot copy on -1 threads; give 0 to use every CPU
// RUN: not ballast-run %s --params= %{refused}=PARAMS
// PARAMS: error: --params needs a file name
// RUN: not ballast-run %s --save= %{refused}=SAVE
// SAVE: error: --save needs a file name
// RUN: not ballast-run %s --save %t.absent/out.safetensors %{refused}=NO_FOLDER
// NO_FOLDER: error: cannot write {{.*}}: there is no folder {{.*}}
// RUN: not ballast-run %s --save %t.pt %{refused}=FOREIGN
// FOREIGN: error: cannot write {{.*}}: checkpoints are written as safetensors, so {{.*}}
// RUN: not ballast-run %s --save-every 2 %{refused}=NO_SAVE
// NO_SAVE: error: --save-every and --max-shard-size need --save
// RUN: not ballast-run %s --save %t.out --max-shard-size 5XB %{refused}=SIZE
// SIZE: error: --max-shard-size takes a size such as 4096, 500MB or 2GiB, not '5XB'
// RUN: not ballast-run %s --tag ref %{refused}=TAG
// TAG: error: --tag takes NAME=FILE, not 'ref'
// RUN: not ballast-run %t.absent %{refused}=PROGRAM
// PROGRAM: error: cannot read '{{.*}}.absent': No such file or directory
// RUN: not ballast-run %s --entry hidden %{refused}=ENTRY
// ENTRY: error: the program has no public function 'hidden'; give --entry one of 'main', 'vector'
// RUN: not ballast-run %s --entry vector %{refused}=TYPE
// TYPE: error: cannot call 'vector': no input or result can be a vector<2xf32>
// RUN: not ballast-run %s --input [1,2] %{refused}=FEW
// FEW: error: 'main' takes (tensor<2xf32>, i8), with one --input for each argument, but got 1
// RUN: not ballast-run %s --input [1,2,3] --input 1 %{refused}=SHAPE
// SHAPE: error: input 1 of 'main' is a tensor<2xf32>: {{.+}}
// RUN: not ballast-run %s --input [1,2] --input 1000 %{refused}=RANGE
// RANGE: error: input 2 of 'main' is a i8: {{.*}}1000{{.*}}

func.func @main(%x: tensor<2xf32>, %n: i8) {
  return
}

func.func private @hidden() {
  return
}

func.func @vector(%x: vector<2xf32>) {
  return
}
