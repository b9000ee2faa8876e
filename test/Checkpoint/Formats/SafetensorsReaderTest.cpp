//===- SafetensorsReaderTest.cpp - Good and bad files ---------------------===//

#include "Checkpoint/Tensors/Validation.h"
#include "Support/Escape.h"
#include "test/Checkpoint/Scratch.h"

#include <sys/stat.h>

using namespace ballast;
using namespace std::literals;
using testing::HasSubstr;

namespace {
class SafetensorsReader : public Scratch {
protected:
  Result<Checkpoint> open(const std::string &bytes) {
    return openCheckpoint(write("in.safetensors", bytes));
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
  for (const StoredTensor &tensor : file->tensors)
    seen += tensor.name + "=" + valuesOf(&tensor) + ";";
  EXPECT_EQ(seen, "=[[], []];z=[9];é=1.5;");
  EXPECT_EQ(file->find("é"), &file->tensors[2]);
  EXPECT_EQ(file->find("y"), nullptr);
  EXPECT_THAT(file->metadata, testing::ElementsAre(testing::Pair("step", "7")));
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
  EXPECT_EQ(refusal(R"({"a\n\u001b":{"dtype":"F3"}})"),
            "cannot read '" + path("in.safetensors") +
                R"(': tensor 'a\n\u001b': its dtype 'F3' is not supported)");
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
  for (size_t key = 0; key <= maxEntries; ++key)
    many += '"' + std::to_string(key) + R"(":"",)";
  EXPECT_THAT(refusal(many), HasSubstr("more than 1000000 metadata entries"));
}

TEST_F(SafetensorsReader, SaysWhatAnotherKindOfFileIs) {
  for (auto [bytes, cause] : {
           std::pair{"version https://git-lfs.github.com/spec/v1\n",
                     "lfs pull"},
           {"GGUF\x03 weights", "GGUF"},
           {"<!doctype html>", "web page"},
           {"// A comment\n{}", "it is text"},
           {"\x01\x02 anything else", "not a safetensors, PyTorch or NumPy"},
           {"\x1F\x8B\x08 packed", "gzip"},
           {R"({"model_type":"gpt2"})", "has no 'weight_map'"},
       })
    EXPECT_THAT(errorOf(open(bytes)), HasSubstr(cause));
}

TEST_F(SafetensorsReader, OpensOnlyRegularFiles) {
  ASSERT_EQ(::mkfifo(path("fifo").c_str(), 0600), 0);
  EXPECT_THAT(errorOf(openCheckpoint(path("fifo"))), HasSubstr("pipe"));
  EXPECT_THAT(errorOf(openCheckpoint(directory)),
              HasSubstr("holds no checkpoint"));
  EXPECT_THAT(errorOf(openCheckpoint(path("absent"))),
              HasSubstr("No such file"));
}

TEST_F(SafetensorsReader, UnpacksElementsOfFourAndSixBits) {
  auto file = open(safetensorsBytes(
      R"({"a":{"dtype":"F4","shape":[4],"data_offsets":[0,2]},
          "b":{"dtype":"F6_E2M3","shape":[4],"data_offsets":[2,5]}})",
      "\x21\x7F\x08\xF4\xA1"));
  ASSERT_TRUE(file) << file.error();
  EXPECT_EQ(valuesOf(file->find("a")), "[0.5, 1.0, -6.0, 6.0]");
  EXPECT_EQ(valuesOf(file->find("b")), "[1.0, 2.0, 7.5, -1.0]");
  std::byte third;
  ASSERT_TRUE(TensorReader(*file->find("b")).read(2, {&third, 1}));
  EXPECT_EQ(third, std::byte{0x1F});
  EXPECT_THAT(
      refusal(R"({"a":{"dtype":"F4","shape":[3],"data_offsets":[0,2]}})", 2),
      HasSubstr("do not fill whole bytes"));
}

TEST_F(SafetensorsReader, AFileThatChangesWhileOpenIsAnError) {
  std::string bytes =
      safetensorsBytes("{" + bytesEntry("a", 0, 4) + "}", "1234");
  auto file = open(bytes);
  std::filesystem::resize_file(path("in.safetensors"), bytes.size() - 1);
  EXPECT_EQ(valuesOf(file->find("a")),
            "tensor 'a': the file was truncated after it was opened");
  write("in.safetensors", bytes + "more");
  EXPECT_THAT(valuesOf(file->find("a")), HasSubstr("was changed"));
}

TEST_F(SafetensorsReader, TheIndexDecidesWhichShardHoldsATensor) {
  std::string both =
      "{" + bytesEntry("a", 0, 1) + "," + bytesEntry("b", 1, 2) + "}";
  write("1", safetensorsBytes(both, "\1\2"));
  write("2", safetensorsBytes(both, "\3\4"));
  write("empty", safetensorsBytes("{}"));
  auto indexed = [&](const std::string &map) {
    write("model.safetensors.index.json",
          "\xEF\xBB\xBF"
          R"({"metadata":{"total_size":2},"weight_map":)" +
              map + "}\r\n");
    return openCheckpoint(directory);
  };
  auto file = indexed(R"({"a":"2","b":"1"})");
  ASSERT_TRUE(file) << file.error();
  EXPECT_EQ(valuesOf(file->find("a")) + valuesOf(file->find("b")), "[3][2]");
  EXPECT_TRUE(openCheckpoint(path("model.safetensors")));
  EXPECT_THAT(indexed(R"({"a":"1"})")->warnings,
              testing::ElementsAre(HasSubstr("does not list, such as 'b'")));

  for (auto [map, cause] : {
           std::pair{R"({"a":"1","b":"3"})", "shard '3': No such file"},
           {R"({"a":"empty"})", "'a': the index places it in 'empty'"},
           {R"({"a":"../1"})", "not a file in the checkpoint's folder"},
           {R"({"a":"/1"})", "not a file in the checkpoint's folder"},
           {R"({"a":"model.safetensors.index.json"})", "it is JSON"},
           {R"({"a":1})", "'a': its shard is not a file's name"},
           {R"({"a":"1","a":"2"})", "'a' appears twice"},
           {"[[[[[[[[[[[[[[[[[[[[", "nests more than 16"},
           {"{,}", "not valid UTF-8 JSON"},
       })
    EXPECT_THAT(errorOf(indexed(map)), HasSubstr(cause));
}

TEST_F(SafetensorsReader, AnIndexMayBeUtf16ButNotInACodePage) {
  write("1", safetensorsBytes("{" + bytesEntry("é", 0, 1) + "}", "\7"));
  std::string latin1 = "\r\n{\"weight_map\":{\"\xE9\":\"1\"}}";
  std::string utf16 = "\xFF\xFE";
  for (char letter : latin1)
    utf16 += {letter, '\0'};
  auto file = openCheckpoint(write("index.json", utf16));
  ASSERT_TRUE(file) << file.error();
  EXPECT_EQ(valuesOf(file->find("é")), "[7]");
  EXPECT_THAT(errorOf(openCheckpoint(write("index.json", latin1))),
              HasSubstr("its line 2 is not valid UTF-8"));
}

TEST_F(SafetensorsReader, AFolderHasToHoldOneCheckpoint) {
  write("w-00001-of-00002.safetensors", safetensorsBytes("{}"));
  EXPECT_THAT(errorOf(openCheckpoint(directory)), HasSubstr("not their index"));
  write("._adapter.safetensors", "resource fork");
  write("adapter.safetensors", safetensorsBytes("{}"));
  EXPECT_EQ(errorOf(openCheckpoint(directory)), "no error");
  write("other.pt", "");
  EXPECT_THAT(errorOf(openCheckpoint(directory)), HasSubstr("several"));
  write("model.safetensors", safetensorsBytes("{}"));
  EXPECT_EQ(errorOf(openCheckpoint(directory)), "no error");
}

TEST_F(SafetensorsReader, RefusesAnnotationsThatDoNotFit) {
  auto annotated = [&](const std::string &version, const std::string &text) {
    return refusal(R"({"__metadata__":{"ballast_format_version":")" + version +
                       R"(","ballast":)" + quoteJson(text) + "}," +
                       bytesEntry("a", 0, 4) + "}",
                   4);
  };
  EXPECT_THAT(annotated("3", "{}"), HasSubstr("format version is '3'"));
  for (auto [text, cause] : {
           std::pair{R"({"tensors":{"gone":{"tie":"lost"}}})", "no error"},
           {"[]", "metadata entry 'ballast'"},
           {R"({"tensors":{"a":{"dtype":"C128"}}})", "cannot hold C128"},
           {R"({"tensors":{"m":{"dtype":"U8","meta_shape":[-2]}}})",
            "'m': its shape"},
           {R"({"tensors":{"b":{"from":null}}})", "it holds a tag"},
           {R"({"tensors":{"a":{"view":{"of":"b","elements":4,"offset":1,
                                        "strides":[1]}}}})",
            "does not fit in 'b'"},
           {R"({"compounds":{"s":{"layout":"coo","shape":[2],"axis":-1,
                                  "coalesced":true}}})",
            "'s.indices' is missing"},
       })
    EXPECT_THAT(annotated("1", text), HasSubstr(cause));
}
