//===- Flags.cpp - Checking the command line of ballast-run ---------------===//

#include "Flags.h"

#include "CommandLine/OutputFiles.h"
#include "Support/Escape.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FileSystem.h"

using namespace ballast;

/// Returns the file that `rank` writes for a flag that names `file`. Ranks
/// other than 0 append their number, unless the file is a device or a pipe.
static std::string nameForRank(const std::string &file, int32_t rank) {
  bool isOwn =
      !file.empty() && rank != 0 &&
      (!llvm::sys::fs::exists(file) || llvm::sys::fs::is_regular_file(file));
  return isOwn ? file + "." + std::to_string(rank) : file;
}

/// Refuses an output that would destroy an input or another output.
static Result<> checkOutputs(const Flags &flags, const Checkpoints &checkpoints,
                             int32_t rankCount) {
  std::vector<std::string> files = {
      flags.program == "-" ? "/dev/stdin" : flags.program.getValue()};
  for (const cl::opt<std::string> *library : {&flags.blas, &flags.cudaLibrary})
    if (!library->empty())
      files.push_back(*library);
  for (const std::string &input : flags.inputs)
    if (input.starts_with('@'))
      files.push_back(input.substr(1));
  if (Result<> spared = checkpoints.checkSpares(files); !spared)
    return spared;

  if (flags.trace.empty() && flags.memoryReport.empty())
    return {};
  llvm::append_range(files, checkpoints.listFiles());
  for (const cl::opt<std::string> *flag : {&flags.trace, &flags.memoryReport}) {
    for (int32_t rank = 0; !flag->empty() && rank < rankCount; ++rank) {
      std::string written = nameForRank(*flag, rank);
      for (const std::string &file : files)
        if (wouldOverwrite(written, file))
          return Failure{"--" + flag->ArgStr.str() + " would overwrite " +
                         quoteText(written)};
      files.push_back(written);
    }
  }
  return {};
}

static Result<> checkFlags(const Flags &flags) {
  if (flags.repeat < 1)
    return Failure{"--repeat needs a count of 1 or more"};
  if (flags.tagBudget < 0)
    return Failure{"--tag-budget needs 0 or more bytes"};
  if (flags.reference && (!flags.trace.empty() || flags.checkSkipped ||
                          flags.tagBudget.getNumOccurrences() != 0))
    return Failure{"--trace, --check-skipped and --tag-budget do not apply to "
                   "the tags of --reference"};
  if (flags.reference && flags.inPlace)
    return Failure{"--reference copies at every access; leave out --in-place"};
  if (flags.reference && flags.device == Device::Cuda)
    return Failure{"--reference runs on the host; leave out --device cuda"};
  if (flags.device == Device::Cuda &&
      (!flags.blas.empty() || flags.countCopies))
    return Failure{
        "--blas and --count-copies run on the host; leave out --device cuda"};
  if (flags.device != Device::Cuda &&
      (flags.hostCompute || !flags.cudaLibrary.empty()))
    return Failure{"--cuda-library and --cuda-host-compute need --device cuda"};
  if (flags.hostCompute && flags.cudaLibrary.empty())
    return Failure{"--cuda-host-compute needs a --cuda-library whose device "
                   "memory the host can address"};
  for (const cl::opt<std::string> *file :
       {&flags.blas, &flags.trace, &flags.memoryReport})
    if (file->getNumOccurrences() != 0 && file->empty())
      return Failure{"--" + file->ArgStr.str() + " needs a file name"};
  return {};
}

Result<> ballast::prepareFlags(Flags &flags, const Checkpoints &checkpoints,
                               const BallastRanks &ranks) {
  if (Result<> checked = checkFlags(flags); !checked)
    return checked;
  if (Result<> spared = checkOutputs(flags, checkpoints, ranks.count); !spared)
    return spared;
  if (ranks.count > 1 && flags.program == "-")
    return Failure{"only one rank gets standard input; name a file"};
  for (cl::opt<std::string> *file : {&flags.trace, &flags.memoryReport})
    *file = nameForRank(*file, ranks.rank);
  return {};
}
