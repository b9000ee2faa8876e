//===- ballast-checkpoint.cpp - Inspect and convert -----------------------===//

#include "ballast/Checkpoint/Escape.h"
#include "ballast/Checkpoint/Safetensors.h"

#include <algorithm>
#include <iomanip>
#include <iostream>

using namespace ballast;

static constexpr std::string_view usage =
    R"(usage: ballast-checkpoint list FILE [--json]
       ballast-checkpoint convert IN OUT.safetensors

  list     Show each tensor's type, shape, size and name, sorted by name.
           With --json, print {"tensors": [{"name", "dtype", "shape"}, ...]}.
  convert  Check IN, and write its tensors and metadata to OUT, aligned.
           OUT is replaced whole or not at all, and may be IN itself.

FILE and IN are safetensors files. Put -- before a name that starts with '-'.
)";

static void printJson(const SafetensorsFile &file) {
  std::cout << "{\"tensors\": [";
  const char *separator = "";
  for (const auto &[name, tensor] : file.tensors())
    std::cout << std::exchange(separator, ", ")
              << "{\"name\": " << quoteJson(name) << ", \"dtype\": "
              << quoteJson(ballastElementName(tensor.element))
              << ", \"shape\": " << formatShape(shapeOf(tensor)) << "}";
  std::cout << "]}\n";
}

/// Names come last, since their width on a terminal cannot be known.
static void printTable(const SafetensorsFile &file) {
  size_t shapeWidth = std::string_view("shape").size();
  int64_t total = 0;
  for (const auto &[name, tensor] : file.tensors()) {
    shapeWidth = std::max(shapeWidth, formatShape(shapeOf(tensor)).size());
    total += byteSize(tensor);
  }
  auto printRow = [&](std::string_view dtype, std::string_view shape,
                      std::string_view bytes, std::string_view name) {
    std::cout << std::left << std::setw(9) << dtype
              << std::setw(static_cast<int>(shapeWidth)) << shape << std::right
              << std::setw(13) << bytes << "  " << name << '\n';
  };
  printRow("dtype", "shape", "bytes", "name");
  for (const auto &[name, tensor] : file.tensors())
    printRow(ballastElementName(tensor.element), formatShape(shapeOf(tensor)),
             std::to_string(byteSize(tensor)), escapeText(name));
  size_t count = file.tensors().size();
  std::cout << count << (count == 1 ? " tensor, " : " tensors, ") << total
            << " bytes\n";
}

static Result<> list(const std::string &path, bool json) {
  Result<SafetensorsFile> file = SafetensorsFile::open(path);
  if (!file)
    return file.failure();
  if (json)
    printJson(*file);
  else
    printTable(*file);
  return {};
}

static Result<> convert(const std::string &from, const std::string &to) {
  if (!to.ends_with(".safetensors"))
    return Failure{"the output " + quoteText(to) +
                   " must end in .safetensors, the only format written"};
  Result<SafetensorsFile> file = SafetensorsFile::open(from);
  if (!file)
    return file.failure();
  std::vector<TensorDescription> tensors;
  for (const auto &[name, tensor] : file->tensors())
    tensors.push_back(
        {name, tensor.element, {tensor.shape, tensor.shape + tensor.rank}});
  return writeSafetensors(
      to, tensors, [&](const std::string &name) { return *file->find(name); },
      file->metadata());
}

static Result<> run(std::span<char *> arguments) {
  auto misuse = [](const std::string &cause) {
    return Failure{cause + "; see 'ballast-checkpoint --help'"};
  };
  std::vector<std::string> words;
  bool json = false, optionsEnded = false;
  for (std::string_view argument : arguments) {
    if (optionsEnded || !argument.starts_with('-')) {
      words.emplace_back(argument);
    } else if (argument == "--") {
      optionsEnded = true;
    } else if (argument == "--json") {
      json = true;
    } else if (argument == "--help" || argument == "-h") {
      std::cout << usage;
      return {};
    } else {
      return misuse("unknown option " + quoteText(argument));
    }
  }

  if (words.empty())
    return misuse("expected a command, 'list' or 'convert'");
  if (words[0] == "list")
    return words.size() == 2 ? list(words[1], json)
                             : misuse("'list' takes one file");
  if (words[0] == "convert")
    return words.size() == 3 && !json
               ? convert(words[1], words[2])
               : misuse("'convert' takes two files and no options");
  return misuse("unknown command " + quoteText(words[0]));
}

int main(int argc, char **argv) {
  Result<> done = run({argv + 1, argv + argc});
  if (done && !std::cout.flush())
    done = Failure{"cannot write to standard output"};
  if (done)
    return 0;
  std::cerr << "error: " << done.error() << '\n';
  return 1;
}
