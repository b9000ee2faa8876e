//===- Count.cpp - Counts the tensors of a checkpoint ---------------------===//

#include "ballast/Checkpoint/Checkpoint.h"

#include <cstdio>

int main(int, char **argv) {
  ballast::Result<ballast::Checkpoint> file = ballast::openCheckpoint(argv[1]);
  if (!file)
    return 1;
  std::printf("%zu tensors\n", file->tensors.size());
}
