//===- Main.cpp - mlir-opt with Ballast built in --------------------------===//

#include "Execution/Source.h"
#include "ballast/Pipelines/Pipelines.h"

#include "mlir/IR/DialectRegistry.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/WithColor.h"

using namespace mlir;

static int fail(const Twine &message) {
  llvm::WithColor::error() << message << '\n';
  return EXIT_FAILURE;
}

/// Writes `text` to `path`. A regular file is replaced whole or not at all. A
/// device, a pipe or a link is opened and written to, since a rename would
/// replace the entry itself.
static llvm::Error save(StringRef path, StringRef text) {
  namespace fs = llvm::sys::fs;
  if (!fs::exists(path) ||
      fs::get_file_type(path, /*Follow=*/false) == fs::file_type::regular_file)
    return llvm::writeToOutput(path, [&](raw_ostream &file) {
      file << text;
      return llvm::Error::success();
    });
  std::error_code error;
  llvm::raw_fd_ostream file(path, error);
  if (!error) {
    file << text;
    file.close();
    error = file.error();
    file.clear_error();
  }
  return error ? llvm::createFileError(path, error) : llvm::Error::success();
}

namespace {
/// Upstream writes `--remarks-output-file` only if a format and a filter are
/// given too. Here they default to YAML and to all remarks.
struct Config : MlirOptMainConfig {
  Config() : MlirOptMainConfig(createFromCLOptions()) {
    if (remarksOutputFileFlag.empty())
      return;
    if (remarkFormatFlag == RemarkFormat::REMARK_FORMAT_STDOUT)
      remarkFormatFlag = RemarkFormat::REMARK_FORMAT_YAML;
    if (!shouldEmitRemarks())
      remarksAllFilterFlag = ".*";
  }
};
} // namespace

int main(int argc, char **argv) {
  registerAllPasses();
  ballast::registerPasses();
  DialectRegistry registry;
  ballast::registerDialects(registry);
  auto [inputPath, outputPath] = registerAndParseCLIOptions(
      argc, argv, "mlir-opt with Ballast built in\n", registry);
  Config config;
  if (config.shouldShowDialects() || config.shouldListPasses())
    return asMainReturnCode(
        MlirOptMain(argc, argv, inputPath, outputPath, registry));

  llvm::InitLLVM initLLVM(argc, argv);
  auto input = ballast::readSource(inputPath);
  if (!input)
    return fail(llvm::toString(input.takeError()));

  // The output may be the input, so it is touched only after success.
  std::string printed;
  llvm::raw_string_ostream buffer(printed);
  raw_ostream &stream =
      outputPath == "-" ? llvm::outs() : static_cast<raw_ostream &>(buffer);
  if (failed(MlirOptMain(stream, std::move(*input), registry, config)))
    return EXIT_FAILURE;
  if (outputPath != "-")
    if (llvm::Error error = save(outputPath, printed))
      return fail(llvm::toString(std::move(error)));
  return EXIT_SUCCESS;
}
