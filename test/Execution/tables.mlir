// DEFINE: %{all} = sh -c 'for how in "" --reference "%on_double"; do ballast-run %s $how "$@"; done 2>&1; true' sh

ballast.parameter @cams : tensor<?x2xf32> attributes {
    keys = ["left", 7, 1.5, [1, "x"], [3, 4], "é"], fill = dense<[1.0, 2.0]> : tensor<2xf32>,
    aliases = ["rig"]}
ballast.parameter @ids : tensor<?xi32> = dense<[10, 20]> : tensor<2xi32> attributes {keys = [5, -1]}
ballast.parameter @none : tensor<?xf32> attributes {keys = []}
ballast.tag @t

// RUN: %{all} --entry update --input [7,7.0,1.5] | FileCheck %s --check-prefix=UPDATE
// UPDATE-COUNT-3: F32[6, 2] = {{\[}}[1.0, 2.0], [2.0, 4.0], [2.0, 4.0], [1.0, 2.0], [1.0, 2.0], [1.0, 2.0]]
// RUN: %{all} --entry update --input [7,8] | FileCheck %s --check-prefix=UNKNOWN
// UNKNOWN-COUNT-3: error: {{.*}}tables.mlir:[[#@LINE+4]]:{{.*}}'cams'{{.*}} 8
func.func @update(%keys: tensor<?xf64>) -> tensor<?x2xf32> {
  %cams = ballast.get @cams : !ballast.ref<?x2xf32>
  ballast.backup @t
  %rows = ballast.lookup @rig[%keys : tensor<?xf64>] : tensor<?xi64>
  %view = ballast.rows %cams[%rows : tensor<?xi64>] : !ballast.ref<?x2xf32> to !ballast.ref<?x2xf32>
  %old = ballast.read %view : tensor<?x2xf32>
  %new = arith.addf %old, %old : tensor<?x2xf32>
  ballast.inplace %view = %new : tensor<?x2xf32>
  ballast.restore @t
  ballast.inplace %view = %new : tensor<?x2xf32>
  %now = ballast.read %cams : tensor<?x2xf32>
  return %now : tensor<?x2xf32>
}

// RUN: %{all} --entry forms --json | FileCheck %s --check-prefix=FORMS
// FORMS-COUNT-3: "results":{{\[}}[3, 0, 1, 3],[5, 0],[4],[20, 10],{{\[}}[195, 169, 0, 0], [108, 101, 102, 116]],{{\[}}[3, 4]],[-1, 5],0]
func.func @forms() -> (tensor<4xi64>, tensor<2xi64>, tensor<1xi64>, tensor<2xi32>, tensor<2x4xui8>,
                       tensor<1x2xi64>, tensor<2xi64>, index) {
  %listed = ballast.lookup @cams [[1.0, "x"], "left", 7, [1, "x"]] : tensor<4xi64>
  %text = arith.constant dense<[[195, 169, 0, 0], [108, 101, 102, 116]]> : tensor<2x4xi8>
  %named = ballast.lookup @cams[%text : tensor<2x4xi8>] : tensor<2xi64>
  %pair = arith.constant dense<[[3, 4]]> : tensor<1x2xi64>
  %paired = ballast.lookup @cams[%pair : tensor<1x2xi64>] : tensor<1xi64>
  %numbers = arith.constant dense<[-1, 5]> : tensor<2xi64>
  %rows = ballast.lookup @ids[%numbers : tensor<2xi64>] : tensor<2xi64>
  %ids = ballast.get @ids : !ballast.ref<?xi32>
  %view = ballast.rows %ids[%rows : tensor<2xi64>] : !ballast.ref<?xi32> to !ballast.ref<2xi32>
  %values = ballast.read %view : tensor<2xi32>
  %0 = ballast.keys @cams[%named : tensor<2xi64>] : tensor<2x4xui8>
  %1 = ballast.keys @rig[%paired : tensor<1xi64>] : tensor<1x2xi64>
  %2 = ballast.keys @ids[%rows : tensor<2xi64>] : tensor<2xi64>
  %none = ballast.get @none : !ballast.ref<?xf32>
  %count = ballast.dim %none, 0 : !ballast.ref<?xf32>
  return %listed, %named, %paired, %values, %0, %1, %2, %count
      : tensor<4xi64>, tensor<2xi64>, tensor<1xi64>, tensor<2xi32>, tensor<2x4xui8>,
        tensor<1x2xi64>, tensor<2xi64>, index
}

// RUN: %{all} --entry guarded --input false | FileCheck %s --check-prefix=SKIPPED
// SKIPPED-COUNT-3: I64[1] = [-1]
// RUN: %{all} --entry guarded --input true | FileCheck %s --check-prefix=MISSING
// MISSING-COUNT-3: error: {{.*}}'none'{{.*}}right
func.func @guarded(%runs: i1) -> tensor<1xi64> {
  %rows = scf.if %runs -> tensor<1xi64> {
    %found = ballast.lookup @none ["right"] : tensor<1xi64>
    scf.yield %found : tensor<1xi64>
  } else {
    %nothing = arith.constant dense<-1> : tensor<1xi64>
    scf.yield %nothing : tensor<1xi64>
  }
  return %rows : tensor<1xi64>
}
