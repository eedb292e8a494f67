#include "frontend/files/npy.h"
#include "frontend/pickle/unpickler.h"
#include "frontend/script/lexer.h"
#include "tests/support/models.h"

namespace relight::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using namespace std::string_literals;

TEST(Lexer, JoinsLinesInBracketsAndTracksIndentation) {
  using enum Token::Kind;
  const auto source = std::make_shared<const Source>(Source{"test.py", "a:\n  (1e-3,  # why\n'b')\nc\n"});
  std::vector<Token::Kind> kinds;
  for (const Token& token : tokenize(source)) kinds.push_back(token.kind);
  EXPECT_THAT(kinds, ElementsAre(Name, Punctuation, Newline, Indent, Punctuation, Number, Punctuation, String,
                                 Punctuation, Newline, Dedent, Name, Newline, End));
  EXPECT_EQ(decode_string(R"("a\n\"\101")"), "a\n\"A");
}

TEST(Source, FaultsAreNamedWithTheirFile) {
  for (const auto& [body, message] : {
           std::pair{"return $", "this character cannot be part of TorchScript code"},
           {"return \"x\n", "the string does not end"},
           {"return (x", "a bracket is never closed"},
           {"y = x\n return y", "the indentation matches no outer block"},
           {"return torch.add(x x)", "expected ',' or ')'"},
           {"return torch.add(x, 99999999999999999999)", "does not fit in 64 bits"},
           {"return y", "'y' is not defined"},
           {"return \"x\"", "expected Tensor, but this is str"},
           {"return self.weight", "has no attribute 'weight'"},
           {"return (x, x)[2]", "the tuple index is out of range"},
       }) {
    EXPECT_THAT(error_of([&] { make_module("def forward(self, x) -> Tensor:\n  "s + body); }),
                AllOf(HasSubstr(message), HasSubstr("test.py:")));
  }
}

TEST(Source, BranchesAndLoopsCarryTheirVariables) {
  Session session = make_session(R"(
def forward(self, n: int) -> int:
  steps = 0
  go = torch.ne(n, 1)
  while go:
    if torch.eq(torch.remainder(n, 2), 0):
      next = torch.floordiv(n, 2)
    else:
      next = torch.add(torch.mul(n, 3), 1)
    go, n, steps = torch.ne(next, 1), next, torch.add(steps, 1)
  return steps)",
                                 {}, {.opt_level = 0});
  EXPECT_EQ(session.forward({{1}}).to_int(), 0);
  EXPECT_EQ(session.forward({{6}}).to_int(), 8);  // 3, 10, 5, 16, 8, 4, 2, 1.
}

TEST(Source, AnUnknownOperatorRaisesOnlyIfReached) {
  Session session = make_session(R"(
def forward(self, x, reaches: bool) -> Tensor:
  if reaches:
    x = torch.nothing_like_it(x)
  return x)");
  const Tensor x = random_tensor({2});
  EXPECT_TRUE(is_close(session.forward({{x, false}}).to_tensor(), x));
  EXPECT_THAT(error_of([&] { session.forward({{x, true}}); }),
              AllOf(HasSubstr("aten::nothing_like_it"), HasSubstr("test.py:5")));
}

TEST(Unpickler, ReadsPlainValuesAndRefusesEachTruncation) {
  const std::string pickle = "\x80\x02(K\x07J\xff\xff\xff\xffX\x02\0\0\0hi\x88N]K\x01"s + "at.";
  EXPECT_EQ(to_string(unpickle(pickle, {})), to_string(IValue::tuple({7, -1, "hi", true, {}, Dims{1}})));
  for (size_t size = 0; size < pickle.size(); ++size) EXPECT_THROW(unpickle(pickle.substr(0, size), {}), Error);
}

TEST(Unpickler, RefusesGlobalsOutsideItsList) {
  EXPECT_THAT(error_of([] { unpickle("\x80\x02"s + "cdatetime\ndate\n.", {}); }),
              HasSubstr("datetime.date, which is not among the globals"));
}

TEST(Npy, RoundTripsTypesAndLayouts) {
  for (const DType dtype : {DType::Bool, DType::Int, DType::Long, DType::Half, DType::Float, DType::Double}) {
    const Tensor matrix = random_tensor({3, 5}, 0, dtype, 9);
    for (const Tensor& x : {matrix, transpose(matrix, 0, 1), random_tensor({}, 0, dtype), random_tensor({0}, 0, dtype)})
      EXPECT_TRUE(is_close(read_npy(to_npy(x)), x, 0));
  }
}

TEST(Npy, ReadsBigEndianColumns) {
  const std::string header = "{'descr': '>i2', 'fortran_order': True, 'shape': (2, 2), }\n";
  const std::string file = "\x93NUMPY\x01\0"s + static_cast<char>(header.size()) + '\0' + header + "\0\1\0\2\0\3\1\0"s;
  EXPECT_TRUE(is_close(read_npy(file), "Short(2, 2){1, 3, 2, 256}"));
  EXPECT_THAT(error_of([&] { read_npy(file.substr(0, file.size() - 1)); }), HasSubstr("truncated"));
  EXPECT_THAT(error_of([] { read_npy("plain text, and not an array"); }), HasSubstr("not in NumPy's .npy format"));
}

}  // namespace
}  // namespace relight::testing
