// RUN: ballast-opt %s --ballast-bufferize --verify-diagnostics -o /dev/null

func.func @main(%r: !ballast.ref<2xf32>) -> tensor<2xf32> {
  // expected-remark @below {{a 'tensor<2xf32>' is copied out of a reference, because it is returned}}
  %value = ballast.read %r : tensor<2xf32>
  return %value : tensor<2xf32>
}
