#include <algorithm>

#include "launcher/model/deep_figures.hpp"
#include "launcher/report/record/page.hpp"

namespace gpulaunch {

Html deep_html(const JobRecord& record) {
  const std::vector<std::vector<DeepCell>> rows = compare_gpus(record.deep, record.findings);
  Html body;
  for (size_t i = 0; i < rows.size(); ++i) {
    Html cells;
    for (const DeepCell& cell : rows[i]) {
      const double percent = 100 * std::clamp(cell.share.value_or(0), 0.0, 1.0);
      cells += i < 2 ? Html::of("<th>{}</th>", cell.text)
                     : Html::of("<td class='{}' style='--share:{:.0f}%'>{}</td>",
                                cell.is_odd ? "odd" : "", percent, cell.text);
    }
    body += Html::of("<tr>{}</tr>\n", cells);
  }
  Html html;
  if (rows.size() > 2) {
    html = Html::of(
        "<figure class='wide'><figcaption>{}A full bar is what the GPU's twins give.</figcaption>"
        "<table class='deep'>\n{}</table></figure>\n",
        record.simulated ? "SIMULATED, not measured. " : "", body);
  }
  for (const DeepResult& result : record.deep) {
    if (!result.untested) continue;
    html += Html::of("<p class='aside'>{} on {} is unknown: {}.</p>\n", name_tested(result),
                     result.host, *result.untested);
  }
  return html;
}

}  // namespace gpulaunch
