//===- SafetensorsWriterTest.cpp - Layout and atomicity -------------------===//

#include "Scratch.h"
#include "ballast/Checkpoint/Safetensors.h"
#include "ballast/Checkpoint/TensorOutput.h"

#include <csignal>
#include <sys/resource.h>
#include <sys/stat.h>

using namespace ballast;
using namespace std::literals;
using testing::ElementsAre;
using testing::HasSubstr;
namespace fs = std::filesystem;

namespace {
class SafetensorsWriter : public Scratch {
protected:
  /// Every byte of the data is `fill`, in one buffer that each call reuses.
  Result<> save(const std::vector<TensorDescription> &tensors, char fill = 1,
                const SafetensorsMetadata &metadata = {}) {
    HostTensor current{};
    auto source = [&](const std::string &name) {
      auto found = std::ranges::find(tensors, name, &TensorDescription::name);
      current = {found->element, found->shape, {}};
      current.data.assign(byteSize(current.view()), std::byte(fill));
      return current.view();
    };
    return writeSafetensors(path("out"), tensors, source, metadata);
  }
  Result<SafetensorsFile> load() { return SafetensorsFile::open(path("out")); }

  const TensorDescription pair = {"w", BallastElementU8, {2}};
};
} // namespace

TEST_F(SafetensorsWriter, WritesTheFormatByteForByte) {
  ASSERT_TRUE(
      save({{"a", BallastElementU8, {1}}, {"b", BallastElementI16, {}}}, 'x'));
  EXPECT_EQ(
      read("out"),
      safetensorsBytes(
          R"({"__metadata__":{"ballast_format_version":"1","format":"pt"},)"
          R"("b":{"dtype":"I16","shape":[],"data_offsets":[0, 2]},)"
          R"("a":{"dtype":"U8","shape":[1],"data_offsets":[2, 3]}} )",
          "xxx"));
}

TEST_F(SafetensorsWriter, AnyNameRoundTripsAndEveryTensorIsAligned) {
  std::vector<TensorDescription> tensors = {
      {"", BallastElementBool, {3}},
      {"a\0\"\\\n"s, BallastElementF64, {}},
      {"重み", BallastElementF32, {0, 5}},
      {"😀", BallastElementBF16, {3, 1}}};
  ASSERT_TRUE(save(tensors));
  auto file = load();
  ASSERT_TRUE(file) << file.error();
  ASSERT_EQ(file->tensors().size(), tensors.size());
  for (const TensorDescription &wanted : tensors) {
    const BallastTensor *tensor = file->find(wanted.name);
    ASSERT_NE(tensor, nullptr);
    EXPECT_EQ(tensor->element, wanted.element);
    EXPECT_EQ(formatShape(shapeOf(*tensor)), formatShape(wanted.shape));
    EXPECT_EQ(reinterpret_cast<uintptr_t>(tensor->data) %
                  ballastElementBytes(wanted.element),
              0U);
  }
}

TEST_F(SafetensorsWriter, GivenMetadataWins) {
  ASSERT_TRUE(save({}, 1, {{"format", "np"}}));
  EXPECT_EQ(
      load()->metadata(),
      (SafetensorsMetadata{{"ballast_format_version", "1"}, {"format", "np"}}));
}

TEST_F(SafetensorsWriter, ReplacesAFileThatIsMapped) {
  ASSERT_TRUE(save({pair}, 1));
  auto before = load();
  ASSERT_TRUE(save({pair}, 2));
  EXPECT_EQ(formatTensorJson(*before->find("w")), "[1, 1]");
  EXPECT_EQ(formatTensorJson(*load()->find("w")), "[2, 2]");
}

TEST_F(SafetensorsWriter, KeepsLinksAndPermissions) {
  fs::permissions(write("target", "old"), fs::perms(0660));
  fs::create_symlink("target", path("out"));
  ASSERT_TRUE(save({pair}));
  EXPECT_TRUE(fs::is_symlink(path("out")));
  EXPECT_THAT(read("target"), HasSubstr("dtype"));
  EXPECT_EQ(fs::status(path("target")).permissions(), fs::perms(0660));
}

TEST_F(SafetensorsWriter, RunningOutOfSpaceLeavesTheOldFile) {
  write("out", "old");
  // A size limit fails a write part of the way through, as a full disk does.
  rlimit before;
  ASSERT_EQ(::getrlimit(RLIMIT_FSIZE, &before), 0);
  rlimit small = {4096, before.rlim_max};
  auto handler = std::signal(SIGXFSZ, SIG_IGN);
  ASSERT_EQ(::setrlimit(RLIMIT_FSIZE, &small), 0);
  Result<> saved = save({{"w", BallastElementU8, {10000}}});
  ::setrlimit(RLIMIT_FSIZE, &before);
  std::signal(SIGXFSZ, handler);

  EXPECT_EQ(errorOf(saved),
            "cannot write '" + path("out") + "': File too large");
  EXPECT_EQ(read("out"), "old");
  EXPECT_THAT(fileNames(), ElementsAre("out"));
}

TEST_F(SafetensorsWriter, ABadSourceLeavesTheOldFile) {
  auto saveFrom = [&](const Result<BallastTensor> &value) {
    return errorOf(
        writeSafetensors(write("out", "old"), {&pair, 1},
                         [&](const std::string &) { return value; }));
  };
  EXPECT_THAT(saveFrom(Failure{"lost"}), HasSubstr("tensor 'w': lost"));
  EXPECT_THAT(saveFrom(BallastTensor{BallastElementU8, 0, nullptr, nullptr}),
              HasSubstr("another type or shape"));
  EXPECT_EQ(read("out"), "old");
  EXPECT_THAT(fileNames(), ElementsAre("out"));
}

TEST_F(SafetensorsWriter, RefusesWhatTheFormatCannotHold) {
  EXPECT_THAT(errorOf(save({pair, pair})), HasSubstr("appears twice"));
  EXPECT_THAT(errorOf(save({{"__metadata__", BallastElementU8, {}}})),
              HasSubstr("reserves"));
  EXPECT_THAT(errorOf(save({{"\xC0\x80", BallastElementU8, {}}})),
              HasSubstr(R"('\xc0\x80': its name is not UTF-8)"));
  EXPECT_THAT(errorOf(save({}, 1, {{"k", "\xFF"}})), HasSubstr("not UTF-8"));
  EXPECT_THAT(errorOf(save({{"w", BallastElementC128, {}}})),
              HasSubstr("C128"));
  EXPECT_THAT(errorOf(save({{"w", BallastElementU8, {-1}}})), HasSubstr("[?]"));
  EXPECT_THAT(fileNames(), ElementsAre());
}

TEST_F(SafetensorsWriter, ReplacesOnlyRegularFiles) {
  ASSERT_EQ(::mkfifo(path("out").c_str(), 0600), 0);
  EXPECT_THAT(errorOf(save({pair})), HasSubstr("pipe"));
  EXPECT_TRUE(fs::is_fifo(path("out")));
  EXPECT_THAT(errorOf(writeSafetensors(directory, {}, {})),
              HasSubstr("is a directory"));
  EXPECT_THAT(errorOf(writeSafetensors(path("absent/out"), {}, {})),
              HasSubstr("No such file"));
}
