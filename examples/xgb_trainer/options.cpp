#include "options.hpp"

#include <charconv>

#include "input_error.hpp"

namespace xgb_trainer {

const std::string_view usage = R"(Usage: gpulaunch xgb_trainer [DATA.csv] [OPTIONS] [NAME=VALUE...]

Trains one XGBoost model, with a share of the rows on each rank. With no file it trains on a
built-in sample. NAME=VALUE is an XGBoost parameter, such as max_depth=4 or device=cpu.
A COLUMN is a heading, or a number from 1.

  --label COLUMN          what to predict (default: the last column)
  --model PATH            where to save the model, .json or .ubj (default: xgb_model.json)
  --rounds N              boosting rounds (default: 20)
  --holdout FRACTION      the share of rows kept for the metric (default: 0.2)
  --ignore COLUMN,...     leave columns out
  --categorical COLUMN,...
                          read columns as categories
  --header, --no-header   whether the first row names the columns, where that is in doubt
  --decimal . | ,         the decimal mark, where that is in doubt

Example: gpulaunch -n 4 xgb_trainer houses.csv --label price --ignore id eta=0.1
)";

namespace {

const std::string see_help = "see xgb_trainer --help";

template <class Number>
bool parse(const std::string& text, Number& number) {
  const auto result = std::from_chars(text.data(), text.data() + text.size(), number);
  return result.ec == std::errc{} && result.ptr == text.data() + text.size();
}

template <class TakeValue>
void set_option(Options& options, const std::string& name, TakeValue value) {
  if (name == "-h" || name == "--help") {
    options.help = true;
  } else if (name == "--header" || name == "--no-header") {
    options.table.header = name == "--header";
  } else if (name == "--label") {
    options.table.label = value();
  } else if (name == "--model") {
    options.model_path = value();
  } else if (name == "--ignore") {
    options.table.ignored.push_back(value());
  } else if (name == "--categorical") {
    options.table.categorical.push_back(value());
  } else if (name == "--decimal") {
    const std::string mark = value();
    if (mark != "." && mark != ",") throw InputError("--decimal takes . or ,", see_help);
    options.table.decimal = mark[0];
  } else if (name == "--rounds") {
    if (!parse(value(), options.rounds) || options.rounds < 1) {
      throw InputError("--rounds takes a whole number, 1 or more", "--rounds 50");
    }
  } else if (name == "--holdout") {
    double& fraction = options.held_out_fraction;
    if (!parse(value(), fraction) || !(fraction >= 0 && fraction < 1)) {
      throw InputError("--holdout takes a fraction, from 0 to below 1", "--holdout 0.2");
    }
  } else {
    throw InputError("there is no option " + shown(name),
                     see_help + "; XGBoost's parameters are written NAME=VALUE, without dashes");
  }
}

/// A path may hold an equals sign too, as in year=2024/part.csv.
bool is_parameter(const std::string& word) {
  const size_t end = word.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_");
  return end != std::string::npos && end > 0 && word[end] == '=' &&
         word.find('/') == std::string::npos && !word.ends_with(".csv");
}

}  // namespace

Options parse_options(const std::vector<std::string>& arguments) {
  Options options;
  for (size_t at = 0; at < arguments.size(); ++at) {
    const std::string& word = arguments[at];
    const size_t equals = word.find('=');
    const std::string name = word.substr(0, equals);
    const auto value = [&] {
      std::string text;
      if (equals != std::string::npos) {
        text = word.substr(equals + 1);
      } else if (++at < arguments.size()) {
        text = arguments[at];
      }
      if (text.empty()) throw InputError(name + " needs a value", see_help);
      return text;
    };
    if (word.starts_with('-')) {
      set_option(options, name, value);
    } else if (!is_parameter(word)) {
      // An unset shell variable must not train on the sample.
      if (word.empty()) throw InputError("an argument is empty", "name the data file");
      if (!options.data_path.empty()) {
        throw InputError("both " + shown(options.data_path) + " and " + shown(word) + " name data",
                         "give one file; " + see_help);
      }
      options.data_path = word;
    } else if (name == "n_estimators" || name == "num_round" || name == "num_boost_round") {
      // XGBoost's wrappers take these; the library itself would pass them over.
      set_option(options, "--rounds", value);
    } else {
      options.parameters.emplace_back(name, value());
    }
  }
  return options;
}

std::string parameter(const Parameters& parameters, std::string_view name) {
  std::string last;
  for (const auto& [key, value] : parameters) {
    if (key == name) last = value;
  }
  return last;
}

Parameters with_task(Parameters parameters, const Column& label, const Shard& shard) {
  const auto unset = [&](std::string_view name) { return parameter(parameters, name).empty(); };
  if (unset("objective")) {
    // Many whole numbers, or some with gaps between them, are more often counts than classes.
    const bool classes = !label.categories.empty() || !unset("num_class") ||
                         (shard.classes <= 32 && shard.classes == shard.distinct_classes);
    const char* objective = "reg:squarederror";
    if (classes && shard.classes > 0) {
      objective = shard.classes <= 2 && unset("num_class") ? "binary:logistic" : "multi:softprob";
    }
    parameters.emplace_back("objective", objective);
  }
  const std::string objective = parameter(parameters, "objective");
  if (objective.starts_with("rank:") || objective == "survival:aft") {
    throw InputError(objective + " needs query groups or label bounds, which are not read here",
                     "choose a reg:, binary:, multi: or count: objective");
  }
  const bool multi = objective.starts_with("multi:");
  if (multi && shard.classes == 0) {
    throw InputError(objective + " needs labels 0, 1, 2 and so on",
                     "pass --categorical " + std::to_string(label.index + 1) + " to number them");
  }
  if (multi && unset("num_class")) {
    parameters.emplace_back("num_class", std::to_string(shard.classes));
  }
  if (unset("eval_metric") && (multi || objective == "binary:logistic")) {
    parameters.emplace_back("eval_metric", multi ? "mlogloss" : "logloss");
    parameters.emplace_back("eval_metric", multi ? "merror" : "error");
  }
  return parameters;
}

}  // namespace xgb_trainer
