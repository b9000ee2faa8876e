//===- Pipelines.h - Pipelines and registration -----------------*- C++ -*-===//
//
// Each `build...Pipeline` function appends the passes of one pipeline to a pass
// manager for `builtin.module`.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_PIPELINES_PIPELINES_H
#define BALLAST_PIPELINES_PIPELINES_H

#include <cstdint>
#include <string>
#include <vector>

namespace mlir {
class DialectRegistry;
class OpPassManager;
} // namespace mlir

namespace ballast {

struct FunctionalizeOptions {
  /// Leave tags, and the parameters that they cover, to Ballast's runtime.
  bool keepTags = false;
};

/// Adds the passes of `ballast-functionalize`, which turns state into arguments
/// and results for another back end.
void buildFunctionalizePipeline(mlir::OpPassManager &passes,
                                const FunctionalizeOptions &options = {});

struct BufferizeOptions {
  /// Lend buffers. If false, every access and every write copies.
  bool lend = true;
  /// Make a copy of any parameter or reference argument an error.
  bool inPlace = false;
};

/// Adds the passes of `ballast-bufferize`, which turns tensors into buffers, so
/// that updates compute in their parameters' own storage.
void buildBufferizePipeline(mlir::OpPassManager &passes,
                            const BufferizeOptions &options = {});

struct DeallocateOptions {
  /// Decide at compile time who owns a buffer, where that can be done.
  bool simplify = true;
};

/// Adds the passes of `ballast-deallocate`, which frees each temporary buffer
/// of a bufferized module soon after its last use.
void buildDeallocatePipeline(mlir::OpPassManager &passes,
                             const DeallocateOptions &options = {});

/// The options of `ballast-partition`: the number of ranks, the rank to compile
/// for, and shapes for grids, such as "2x2" or "NAME=2x2".
struct RankOptions {
  int64_t ranks = 1, rank = 0;
  std::vector<std::string> grids = {};
};

struct HostOptions {
  /// Use the reference lowering, which copies at every access. It is slow, and
  /// serves to check the results of the others.
  bool reference = false;
  /// Call CBLAS for matrix products, as `ballast-lower-to-blas` describes.
  bool blas = false;
  /// Run `ballast-count-copies`.
  bool countCopies = false;
  RankOptions partition = {};
  /// Make a copy of any parameter or reference argument an error.
  bool inPlace = false;
};

/// Adds the passes of `ballast-host-pipeline`, which lowers a program to the
/// LLVM dialect for the host.
void buildHostPipeline(mlir::OpPassManager &passes,
                       const HostOptions &options = {});

/// `chip` and `hostCompute` are the options of `ballast-lower-compute-to-cuda`.
struct CudaOptions {
  std::string chip = "sm_75";
  bool hostCompute = false;
  RankOptions partition = {};
  /// Make a copy of any parameter or reference argument an error.
  bool inPlace = false;
};

/// Adds the passes of `ballast-cuda-pipeline`, which lowers a program to the
/// LLVM dialect, with its compute as PTX kernels.
void buildCudaPipeline(mlir::OpPassManager &passes,
                       const CudaOptions &options = {});

/// Makes every pass and pipeline available by name. Call it once in a process.
void registerPasses();

/// Adds Ballast's dialect, and the upstream dialects, interfaces and
/// translations that its passes rely on.
void registerDialects(mlir::DialectRegistry &registry);

} // namespace ballast

#endif // BALLAST_PIPELINES_PIPELINES_H
