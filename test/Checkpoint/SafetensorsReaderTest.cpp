//===- SafetensorsReaderTest.cpp - Good and bad files ---------------------===//

#include "Scratch.h"
#include "ballast/Checkpoint/Safetensors.h"
#include "ballast/Checkpoint/TensorOutput.h"

#include <sys/stat.h>

using namespace ballast;
using namespace std::literals;
using testing::HasSubstr;

namespace {
class SafetensorsReader : public Scratch {
protected:
  Result<SafetensorsFile> open(const std::string &bytes) {
    return SafetensorsFile::open(write("in.safetensors", bytes));
  }
  std::string refusal(const std::string &header, size_t dataBytes = 0) {
    return errorOf(open(safetensorsBytes(header, std::string(dataBytes, 'x'))));
  }
};
} // namespace

static std::string bytesEntry(const std::string &name, int begin, int end) {
  return '"' + name + R"(":{"dtype":"U8","shape":[)" +
         std::to_string(end - begin) + R"(],"data_offsets":)" +
         formatShape({{begin, end}}) + "}";
}

TEST_F(SafetensorsReader, ReadsUnalignedEmptyAndScalarTensorsInNameOrder) {
  auto file = open(safetensorsBytes(
      R"({"z":{"dtype":"U8","shape":[1],"data_offsets":[0,1]},
          "__metadata__":{"step":"7"},
          "\u00e9":{"data_offsets":[1,5],"shape":[],"dtype":"F32"},
          "":{"dtype":"I64","shape":[2,0],"data_offsets":[1,1]}}  )",
      "\x09\0\0\xC0\x3F"s));
  ASSERT_TRUE(file) << file.error();
  std::string seen;
  for (const auto &[name, tensor] : file->tensors())
    seen += name + "=" + formatTensorJson(tensor) + ";";
  EXPECT_EQ(seen, "=[[], []];z=[9];é=1.5;");
  EXPECT_EQ(file->find("é"), &file->tensors()[2].tensor);
  EXPECT_EQ(file->find("y"), nullptr);
  EXPECT_EQ(file->metadata(), (SafetensorsMetadata{{"step", "7"}}));
}

TEST_F(SafetensorsReader, AcceptsWhatTheReferenceImplementationDoes) {
  EXPECT_EQ(refusal("{}"), "no error");
  EXPECT_EQ(refusal(R"( {"__metadata__":null})"), "no error");
  EXPECT_EQ(refusal(R"({"a":{"note":{"shape":[[1.5],null]},"dtype":"U8",
                        "shape":[1],"more":[1],"data_offsets":[0,1]}})",
                    1),
            "no error");
}

TEST_F(SafetensorsReader, HeaderLengthMayLookLikeAnotherFormat) {
  for (size_t length : {size_t{0x0280}, size_t{'{'}, size_t{0x213C}}) {
    std::string bytes = safetensorsBytes("{}" + std::string(length - 2, ' '));
    EXPECT_EQ(errorOf(open(bytes)), "no error");
    EXPECT_THAT(errorOf(open(bytes.substr(0, 50))), HasSubstr("truncated"));
  }
}

TEST_F(SafetensorsReader, RefusesEveryTruncation) {
  std::string bytes =
      safetensorsBytes("{" + bytesEntry("a", 0, 4) + "}", "1234");
  EXPECT_THAT(errorOf(open("")), HasSubstr("it is empty"));
  for (size_t size = 1; size < bytes.size(); ++size)
    EXPECT_THAT(errorOf(open(bytes.substr(0, size))), HasSubstr("truncated"));
}

TEST_F(SafetensorsReader, ErrorNamesFileTensorAndCauseOnOneLine) {
  EXPECT_EQ(refusal(R"({"a\n\u001b":{"dtype":"F4"}})"),
            "cannot read '" + path("in.safetensors") +
                R"(': tensor 'a\n\u001b': its dtype 'F4' is not supported)");
}

TEST_F(SafetensorsReader, TensorsMustCoverTheDataExactly) {
  auto two = [](const std::string &second, int begin, int end) {
    return "{" + bytesEntry("a", 0, 4) + "," + bytesEntry(second, begin, end) +
           "}";
  };
  EXPECT_THAT(refusal(two("b", 2, 6), 6),
              HasSubstr("'b': its data overlaps that of 'a'"));
  EXPECT_THAT(refusal(two("b", 6, 8), 8), HasSubstr("'b': the 2 bytes before"));
  EXPECT_THAT(refusal(two("b", 4, 9), 8), HasSubstr("ends at byte 9 of 8"));
  EXPECT_THAT(refusal(two("b", 4, 5), 8), HasSubstr("its last 3 bytes"));
  EXPECT_THAT(refusal(two("a", 0, 4), 4), HasSubstr("'a': it appears twice"));
}

TEST_F(SafetensorsReader, RefusesMalformedEntries) {
  for (
      auto [fields, cause] : {
          std::pair{R"("shape":[],"data_offsets":[0,1])", "no 'dtype'"},
          {R"("dtype":"U8","data_offsets":[0,1])", "no 'shape'"},
          {R"("dtype":"U8","shape":[])", "no 'data_offsets'"},
          {R"("dtype":"U8","dtype":"I8")", "'dtype' appears twice"},
          {R"("dtype":8)", "'dtype' is not a string"},
          {R"("dtype":"U8\u0000")", "is not supported"},
          {R"("shape":[-1])", "'shape' is not"},
          {R"("shape":[1.0])", "'shape' is not"},
          {R"("shape":[[1]])", "'shape' is not"},
          {R"("shape":[9223372036854775808])", "'shape' is not"},
          {R"("data_offsets":[0])", "'data_offsets' is not"},
          {R"("data_offsets":[0,1,2])", "'data_offsets' is not"},
          {R"("dtype":"F32","shape":[2],"data_offsets":[8,0])",
           "F32 [2] takes 8 bytes, but its offsets are [8, 0]"},
          {R"("dtype":"F32","shape":[4611686018427387904],"data_offsets":[0,0])",
           "overflows"},
      })
    EXPECT_THAT(refusal(R"({"a":{)"s + fields + "}}"),
                testing::AllOf(HasSubstr("tensor 'a'"), HasSubstr(cause)));
}

TEST_F(SafetensorsReader, RefusesMalformedHeaders) {
  EXPECT_THAT(refusal("[]"), HasSubstr("not a JSON object"));
  EXPECT_THAT(refusal("{} x"), HasSubstr("not valid UTF-8 JSON, at byte 4"));
  EXPECT_THAT(refusal("{\"\xFF\":1}"), HasSubstr("not valid UTF-8"));
  EXPECT_THAT(refusal("{}\0x"s), HasSubstr("byte 3 of the header is zero"));
  EXPECT_THAT(refusal(R"({"a":1})"), HasSubstr("not an object"));
  EXPECT_THAT(refusal(R"({"__metadata__":[]})"), HasSubstr("not an object"));
  EXPECT_THAT(refusal(R"({"__metadata__":{"k":1}})"),
              HasSubstr("'k' is not a string"));
  EXPECT_THAT(refusal(R"({"__metadata__":{"k":"","k":""}})"),
              HasSubstr("'k' appears twice"));
  EXPECT_THAT(refusal(R"({"__metadata__":{},"__metadata__":{}})"),
              HasSubstr("'__metadata__' appears twice"));
}

TEST_F(SafetensorsReader, EnforcesItsLimits) {
  EXPECT_THAT(errorOf(open(std::string(16, '\xFF'))),
              HasSubstr("over the limit of 100000000"));
  EXPECT_THAT(refusal(R"({"a":{"x":)" + std::string(100000, '[')),
              HasSubstr("nests more than 16"));
  EXPECT_THAT(refusal(R"({"a":{"dtype":"U8","data_offsets":[0,1],"shape":)" +
                          formatShape(std::vector<int64_t>(100, 1)) + "}}",
                      1),
              HasSubstr("more than 64 dimensions"));
  std::string many = R"({"__metadata__":{)";
  for (size_t key = 0; key <= maxSafetensorsEntries; ++key)
    many += '"' + std::to_string(key) + R"(":"",)";
  EXPECT_THAT(refusal(many), HasSubstr("more than 1000000 metadata entries"));
}

TEST_F(SafetensorsReader, SaysWhatAnotherKindOfFileIs) {
  for (auto [bytes, cause] : {
           std::pair{"version https://git-lfs.github.com/spec/v1\n",
                     "lfs pull"},
           {"PK\x03\x04 archive/data.pkl", "zip archive, as PyTorch"},
           {"\x80\x02\x8A\x0A pickled state", "pickle, as PyTorch"},
           {"\x93NUMPY\x01 array", "NumPy"},
           {"GGUF\x03 weights", "GGUF"},
           {"<!doctype html>", "web page"},
           {R"({"weight_map":{}})", "name one shard"},
       })
    EXPECT_THAT(errorOf(open(bytes)), HasSubstr(cause));
}

TEST_F(SafetensorsReader, OpensOnlyRegularFiles) {
  ASSERT_EQ(::mkfifo(path("fifo").c_str(), 0600), 0);
  EXPECT_THAT(errorOf(SafetensorsFile::open(path("fifo"))), HasSubstr("pipe"));
  EXPECT_THAT(errorOf(SafetensorsFile::open(directory)),
              HasSubstr("is a directory"));
  EXPECT_THAT(errorOf(SafetensorsFile::open(path("absent"))),
              HasSubstr("No such file"));
}
