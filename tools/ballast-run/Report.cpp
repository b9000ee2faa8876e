//===- Report.cpp - What a run prints -------------------------------------===//

#include "Report.h"

#include "ballast/Checkpoint/HostTensor.h"
#include "ballast/Checkpoint/TensorOutput.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

using namespace ballast;
namespace json = llvm::json;

static double getTransferSeconds(const BallastStats &stats) {
  return double(stats.transferNanoseconds) * 1e-9;
}

static int64_t getMovedBytes(const BallastStats &stats) {
  return stats.backupBytes + stats.restoreBytes + stats.copyBytes;
}

void ballast::printJsonReport(llvm::raw_ostream &out,
                              const BallastResults *results,
                              BallastStore *store, const BallastStats &before,
                              const Measurements &measured) {
  BallastStats stats = ballastStoreStats(store);
  json::OStream stream(out);
  stream.object([&] {
    stream.attributeArray("results", [&] {
      for (int32_t index : llvm::seq(ballastResultsCount(results)))
        stream.rawValue(formatTensorJson(ballastResultsGet(results, index)));
    });
    stream.attributeObject("stats", [&] {
      stream.attribute("backup_bytes", stats.backupBytes);
      stream.attribute("restore_bytes", stats.restoreBytes);
      stream.attribute("copy_bytes", stats.copyBytes);
      stream.attribute("snapshot_peak_bytes", stats.snapshotPeakBytes);
      stream.attribute("transfer_seconds", getTransferSeconds(stats));
    });
    stream.attributeObject("last_call", [&] {
      stream.attribute("moved_bytes",
                       getMovedBytes(stats) - getMovedBytes(before));
      stream.attribute("transfer_seconds",
                       getTransferSeconds(stats) - getTransferSeconds(before));
    });
    stream.attributeObject("program", [&] {
      stream.attribute("compile_seconds", measured.compileSeconds);
      stream.attribute("fastest_call_seconds", measured.fastestCallSeconds);
      if (measured.copiedBytes)
        stream.attribute("copied_bytes", *measured.copiedBytes);
    });
    stream.attributeArray("parameters", [&] {
      for (int64_t index : llvm::seq(ballastStoreParameterCount(store))) {
        BallastParameterInfo parameter = ballastStoreParameter(store, index);
        stream.value(json::Object{
            {"name", parameter.name},
            {"dtype", ballastElementName(parameter.element)},
            {"shape", json::Array(std::span(parameter.shape, parameter.rank))},
            {"trainable", parameter.trainable},
            {"aliases",
             json::Array(std::span(parameter.aliases, parameter.aliasCount))}});
      }
    });
  });
  out << '\n';
}

void ballast::printReport(llvm::raw_ostream &out, const BallastResults *results,
                          BallastStore *store, const Measurements &measured) {
  for (int32_t index : llvm::seq(ballastResultsCount(results))) {
    BallastTensor result = ballastResultsGet(results, index);
    out << "result " << index << ": " << ballastElementName(result.element);
    if (result.rank != 0)
      out << formatShape(shapeOf(result));
    out << " = " << summarizeTensor(result) << '\n';
  }
  BallastStats stats = ballastStoreStats(store);
  if (stats.snapshotPeakBytes != 0)
    out << llvm::formatv(
        "bytes moved: {0:N} by backup, {1:N} by restore, {2:N} "
        "by copy, in {3:F3} s; tags held at most {4:N}\n",
        stats.backupBytes, stats.restoreBytes, stats.copyBytes,
        getTransferSeconds(stats), stats.snapshotPeakBytes);
  if (measured.copiedBytes)
    out << llvm::formatv("bytes copied by the program: {0:N}\n",
                         *measured.copiedBytes);
}
