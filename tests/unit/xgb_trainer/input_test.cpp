#include <gmock/gmock.h>

#include <cmath>
#include <random>
#include <sstream>

#include "examples/xgb_trainer/encoding.hpp"
#include "examples/xgb_trainer/input_error.hpp"
#include "examples/xgb_trainer/options.hpp"
#include "examples/xgb_trainer/shard.hpp"

namespace xgb_trainer {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using namespace std::string_literals;

/// "1.5 2 > 0 | ..." for the features and label of each row, or else the message.
std::string read(const std::string& bytes, const std::vector<std::string>& arguments = {}) {
  try {
    const std::string text = decode_text(bytes);
    const Table table = survey_table(text, parse_options(arguments).table);
    const Rows rows = take_shard(table, 0, 0, 1).train;
    std::ostringstream out;
    auto value = rows.values.begin();
    for (const float label : rows.labels) {
      for (size_t count = table.features.size(); count > 0; --count) out << *value++ << ' ';
      out << "> " << label << " | ";
    }
    return out.str();
  } catch (const InputError& error) {
    return error.what();
  }
}

TEST(Csv, ReadsTheSameHoweverItWasSaved) {
  for (const char* text : {
           "a,b,y\n1.5,-2,0\n3,,1\n",
           "1.5,-2,0\n3,,1",
           "\xef\xbb\xbf"
           "1.5,-2,0\r\n3,,1\r\n",
           "a,b,y\r1.5,-2,0\r3,NA,1\r",
           "a;b;y\n1.5;-2;0\n3;;1\n",
           "a;b;y\n1,5;-2;0\n3;;1\n",
           "a\tb\ty\n1.5\t-2\t0\n3\t\t1\n",
           "a|b|y\n1.5|-2|0\n3|?|1\n",
           "  1.5e+00   -2 0\n  3.0e+00  nan 1\n",
           "\"a, \"\"x\"\"\",\"b\nc\",y\n\"1.5\",\"-2\",\"0\"\n\"3\",\"\",\"1\"\n",
           "a,b,y\n\"1,5\",-2,0\n3,,1\n",
           "\n\na, b, y\n\n +1.5 , -2 , 0\n,,\n3, #N/A, 1\n  \n",
           "a,b,y,\n1.5,-2,0,\n3,,1,\n",
           "a,b,y\n1.5,-2,0,\n3,,1,\n",
           "a,b,y,\n1.5,-2,0\n3,,1\n",
           ",a,b,y\n0,1.5,-2,0\n1,3,,1\n",
           "Sales in the year\n\na,b,y\n1.5,-2,0\n3,,1\n",
           "sep=;\na;b;y\n1.5;-2;0\n3;;1\n",
           "a,b,y\n1.5,\u22122,FALSE\n3,null,True\n",
           "1.5,-2,cat\n3,,dog\n",
           "gr\xf6\xdf,b,y\n1.5,-2,0\n3,,1\n",
       }) {
    EXPECT_EQ(read(text), "1.5 -2 > 0 | 3 nan > 1 | ") << text;
  }
}

TEST(Csv, ReadsUtf16AndLatin1AsUtf8) {
  EXPECT_EQ(decode_text("\xff\xfe\xe9\0\t\0\x3d\xd8\0\xde"s), "\u00e9\t\U0001f600");
  EXPECT_EQ(decode_text("\xfe\xff\x20\xac"s), "\u20ac");
  EXPECT_EQ(decode_text("\xe9t\xe9"), "\u00e9t\u00e9");
}

TEST(Csv, NamesTheLineAndTheCause) {
  const std::pair<std::string, std::string> cases[] = {
      {"a,b,y\n1,2,0\n\n3,4\n5,6,1\n", "line 4: the table has 3 columns, but this row has 2"},
      {"a,b,y\n1,2,0\n3,4,5,6\n", "line 3: the table has 3 columns, but this row has 4"},
      {"\"a\nb\",y\n1,0\n12 kg,1\n", "line 4: '12 kg' in column 'a?b' is not a number"},
      {"a,y\n1,0\n\"2,1\n3,0\n", "line 3: a quote opens here and never closes"},
      {"a,y\n1,0\n\"2\"x,1\n", "line 3: text follows the closing quote"},
      {"a,y\n1,0\n2,\n", "line 3: the label, 'y', is missing"},
      {"a,y\n1,0\n2,l\n", "line 3: 'l' in column 'y' is not a number"},
      {"a,y\n1,0\ninf,1\n", "line 3: 'inf' in column 'a' is too large"},
      {"a;y\n1,5;0\n2.5;1\n", "line 2: '1,5' has a decimal comma, but '2.5' on line 3"},
      {"a;y\n1,234;0\n", "line 2: the comma in '1,234' may part the thousands"},
      {"1,oops,0\n1,2,0\n", "line 1: this may be a header or data"},
      {"0,1,2\n5,6,1\n", "line 1: this may be a header or data"},
      {"", "it is empty"},
      {"a,b,y\n", "no rows"},
      {"1\n2\n", "no rows"},
      {"\x1f\x8b\x08", "compressed"},
      {"PK\x03\x04", "workbook"},
      {"1,2\0"s, "not CSV text"},
  };
  for (const auto& [text, cause] : cases) {
    EXPECT_THAT(read(text), AllOf(HasSubstr(cause), HasSubstr("\n  fix: "))) << text;
  }
}

TEST(Csv, OptionsSettleWhatIsInDoubt) {
  EXPECT_EQ(read("a;y\n1,234;0\n", {"--decimal", "."}), "1234 > 0 | ");
  EXPECT_EQ(read("a;y\n1,234;0\n", {"--decimal=,"}), "1.234 > 0 | ");
  EXPECT_EQ(read("a;y\n1.234;0,5\n"), "1234 > 0.5 | ");
  EXPECT_THAT(read("a;y\n1.5;0\n", {"--decimal", ","}), HasSubstr("does not fit --decimal ,"));
  EXPECT_EQ(read("0,1,2\n5,6,1\n", {"--header"}), "5 6 > 1 | ");
  EXPECT_EQ(read("0,1,2\n5,6,1\n", {"--no-header"}), "0 1 > 2 | 5 6 > 1 | ");
  EXPECT_EQ(read("2023,y\n5,1\n", {"--label", "y"}), "5 > 1 | ");
}

TEST(Csv, ColumnsAreChosenByHeadingOrNumber) {
  const std::string text = "id,Price,town,rooms\nk7,10,York,2\nk9,20,Bath,3\n";
  EXPECT_EQ(read(text, {"--label", "price", "--ignore", "1", "--categorical", "town"}),
            "1 2 > 10 | 0 3 > 20 | ");
  EXPECT_THAT(read(text), HasSubstr("--ignore 1"));
  EXPECT_THAT(read(text, {"--label", "cost"}), HasSubstr("'id', 'Price', 'town', 'rooms'"));
  EXPECT_THAT(read(text, {"--label", "0"}), HasSubstr("from 1 to 4"));
  EXPECT_THAT(read("y,y\n1,2\n", {"--label", "y"}), HasSubstr("several columns"));
}

TEST(Csv, PointsOutACategoryThatMayBeMisspelt) {
  EXPECT_THAT(survey_table("1,cat\n2,Cat\n3,cat\n", {}).notes,
              ElementsAre(HasSubstr("2 categories; 'Cat' is on line 2 alone")));
}

TEST(Csv, AnyTextGivesATableOrAMessage) {
  const std::vector<std::string> pieces{",", ",", ",", ";", "\t", " ", "\n", "\n", "\r",   "\"",
                                        "1", "1", "0", ".", "-",  "a", "#",  "NA", "\xff", "000"};
  std::mt19937 random(1);
  for (int trial = 0; trial < 5000; ++trial) {
    std::string text;
    for (size_t count = random() % 24; count > 0; --count) text += pieces[random() % pieces.size()];
    EXPECT_THAT(read(text), testing::AnyOf(testing::EndsWith(" | "), HasSubstr("fix: "))) << text;
  }
}

TEST(Shard, AnyNumberOfRanksSharesOutTheSameRows) {
  std::string text;
  for (int row = 0; row < 103; ++row) text += "7," + std::to_string(row) + "\n";
  const Table table = survey_table(text, {});
  const Shard whole = take_shard(table, 0.2, 0, 1);
  ASSERT_EQ(whole.held_out.total, 21);
  std::vector<float> train;
  std::vector<float> held_out;
  for (int rank = 0; rank < 4; ++rank) {
    const Shard shard = take_shard(table, 0.2, rank, 4);
    EXPECT_THAT(shard.train.labels.size(), testing::AnyOf(20, 21));
    train.insert(train.end(), shard.train.labels.begin(), shard.train.labels.end());
    held_out.insert(held_out.end(), shard.held_out.labels.begin(), shard.held_out.labels.end());
  }
  EXPECT_THAT(train, testing::UnorderedElementsAreArray(whole.train.labels));
  EXPECT_THAT(held_out, testing::UnorderedElementsAreArray(whole.held_out.labels));
  EXPECT_THROW(take_shard(table, 0.2, 0, 22), InputError);
}

std::string objective_for(const std::string& text, const Parameters& given = {}) {
  const Table table = survey_table(text, {});
  const Parameters all = with_task(given, table.label, take_shard(table, 0, 0, 1));
  return parameter(all, "objective") + " " + parameter(all, "num_class");
}

TEST(Task, FollowsTheLabelsUnlessItIsGiven) {
  EXPECT_EQ(objective_for("5,0\n5,1\n"), "binary:logistic ");
  EXPECT_EQ(objective_for("5,a\n5,b\n5,c\n"), "multi:softprob 3");
  EXPECT_EQ(objective_for("5,0\n5,1\n5,2\n"), "multi:softprob 3");
  EXPECT_EQ(objective_for("5,0\n5,7\n"), "reg:squarederror ");
  EXPECT_EQ(objective_for("5,0.5\n5,1\n"), "reg:squarederror ");
  EXPECT_EQ(objective_for("5,1\n5,7\n", {{"objective", "multi:softmax"}}), "multi:softmax 8");
  EXPECT_THROW(objective_for("5,0.5\n", {{"objective", "multi:softmax"}}), InputError);
}

TEST(Options, TellParametersFromPaths) {
  const Options options = parse_options({"eta=0.1", "year=2024/a.csv", "n_estimators=7"});
  EXPECT_EQ(options.data_path, "year=2024/a.csv");
  EXPECT_THAT(options.parameters, ElementsAre(testing::Pair("eta", "0.1")));
  EXPECT_EQ(options.rounds, 7);
  for (const char* bad :
       {"--rounds=0", "--holdout=20", "--holdout=nan", "--label", "--eta=1", ""}) {
    EXPECT_THROW(parse_options({bad}), InputError) << bad;
  }
}

}  // namespace
}  // namespace xgb_trainer
