//===- Flags.h - The command line of ballast-run ----------------*- C++ -*-===//

#ifndef BALLAST_TOOLS_BALLAST_RUN_FLAGS_H
#define BALLAST_TOOLS_BALLAST_RUN_FLAGS_H

#include "Checkpoints.h"

#include "llvm/Support/CommandLine.h"

namespace ballast {

namespace cl = llvm::cl;

enum class Device : uint8_t { Cpu, Cuda };

/// Constructing this registers the flags. The flags for checkpoint files are in
/// `Checkpoints`.
struct Flags {
  cl::OptionCategory category{"Options"};
  cl::cat shown{category};

  cl::opt<std::string> program{cl::Positional, cl::Required,
                               cl::desc("PROGRAM.mlir"), shown};
  cl::opt<std::string> entry{"entry", cl::init("main"), cl::value_desc("NAME"),
                             cl::desc("The function to call (default: main)"),
                             shown};
  cl::list<std::string> inputs{
      "input", cl::value_desc("VALUE"),
      cl::desc("The next argument, as JSON or @file.npy"), shown};
  cl::opt<long long> repeat{
      "repeat", cl::init(1), cl::value_desc("N"),
      cl::desc("Call N times on one store, and print the last results"), shown};
  cl::opt<Device> device{
      "device", cl::init(Device::Cpu), cl::desc("Where to run"),
      cl::values(clEnumValN(Device::Cpu, "cpu", "The host (default)"),
                 clEnumValN(Device::Cuda, "cuda", "The first CUDA GPU")),
      shown};
  cl::opt<bool> reference{"reference", cl::desc("Use the reference lowering"),
                          shown};
  cl::opt<std::string> blas{
      "blas", cl::value_desc("LIBRARY"),
      cl::desc("Multiply matrices with this CBLAS library"), shown};
  cl::opt<bool> countCopies{
      "count-copies", cl::desc("Report the bytes that the program copies"),
      shown};
  cl::opt<bool> inPlace{
      "in-place", cl::desc("Refuse a program that needs a copy of its state"),
      shown};
  cl::opt<bool> json{"json", cl::desc("Print one JSON object"), shown};
  cl::opt<bool> remarks{"remarks",
                        cl::desc("Say what stays in memory and what is copied"),
                        shown};
  cl::opt<std::string> trace{
      "trace", cl::value_desc("FILE"),
      cl::desc("Write a timeline of tag ops, which Perfetto opens"), shown};
  cl::opt<std::string> memoryReport{
      "memory-report", cl::value_desc("FILE"),
      cl::desc("Write who holds each buffer after the last call, as JSON"),
      shown};
  cl::opt<bool> checkSkipped{
      "check-skipped", cl::desc("Verify each transfer that a tag op skips"),
      shown};
  cl::opt<bool> overwriteInPlace{
      "overwrite-in-place",
      cl::desc(
          "Save memory on CUDA, where a failed backup then empties its tag"),
      shown};
  cl::opt<long long> tagBudget{
      "tag-budget", cl::value_desc("BYTES"),
      cl::desc("The most that tags may hold in host memory"), shown};
  cl::opt<std::string> tagFolder{"tag-folder", cl::value_desc("DIR"),
                                 cl::desc("Where tags on disk go"), shown};
  cl::opt<int> threads{
      "copy-threads", cl::value_desc("N"),
      cl::desc("Threads for host copies and loops (default: all)"), shown};
  cl::opt<std::string> cudaLibrary{
      "cuda-library", cl::value_desc("FILE"),
      cl::desc("The CUDA runtime to load instead of the installed one"), shown};
  cl::opt<bool> hostCompute{
      "cuda-host-compute",
      cl::desc("Compile kernels for the host, for a stand-in for CUDA"), shown};
  cl::list<std::string> grids{
      "grid", cl::value_desc("[NAME=]SHAPE"),
      cl::desc("Under mpirun, the shape of a grid of ranks, such as 2x2"),
      shown};
  cl::opt<bool> noMpi{
      "no-mpi", cl::desc("Run as one process, even under a launcher"), shown};
};

/// Refuses flags that conflict, and outputs that would overwrite an input, so
/// that neither is found after a long run. It then gives each rank but the
/// first its own names for the trace and the memory report.
Result<> prepareFlags(Flags &flags, const Checkpoints &checkpoints,
                      const BallastRanks &ranks);

} // namespace ballast

#endif // BALLAST_TOOLS_BALLAST_RUN_FLAGS_H
