// Draws the sections that report/charts.py describes.

// An empty bar rests on the floor of the logarithmic scale.
const EMPTY_BAR = 0.6;
// Tells uPlot to widen a line's gap over the points that only other lines have.
const WIDEN_GAPS = 2;

function extent(charts) {
  let [least, most] = [Infinity, -Infinity];
  for (const value of charts.flatMap((chart) => chart.lines.flatMap((line) => line.curve[1]))) {
    if (value !== null) [least, most] = [Math.min(least, value), Math.max(most, value)];
  }
  return least <= most ? [least, most] : [0, 1];
}

function table(chart) {
  const lift = (line, value) => (line.style === "bars" ? value || EMPTY_BAR : value);
  const tables = chart.lines.map((line) => [line.curve[0], line.curve[1].map((value) => lift(line, value))]);
  return tables.length ? uPlot.join(tables, tables.map(() => [0, WIDEN_GAPS])) : [[]];
}

function drawSection(section, parent) {
  const block = element("section", parent);
  block.id = section.name;
  element("h2", block, "", section.title);
  element("p", block, "note", section.note);
  const grid = element("div", block, section.aligned ? "grid aligned" : "grid");
  grid.style.setProperty("--columns", section.rows[0].length);
  for (const row of section.rows) {
    row.forEach((chart, column) => {
      const options = { scales: {} };
      if (section.aligned) {
        // Runs side by side share a vertical scale, until one is zoomed.
        const [own, shared] = [extent([chart]), extent(row.filter((other) => other.y_label === chart.y_label))];
        const whole = (low, high) => low === own[0] && high === own[1];
        options.scales.y = { range: (plot, ...seen) => padded(plot, ...(whole(...seen) ? shared : seen)) };
        options.cursor = { sync: { key: `${section.name} ${column}` } };
      } else if (chart.from_zero) {
        options.scales.y = { range: (plot, low, high) => padded(plot, Math.min(low, 0), high) };
      } else if (chart.lines[0]?.style === "bars") {
        options.scales.y = { range: (plot, low, high) => [EMPTY_BAR, 2 * high] };
        options.scales.x = { range: (plot, low, high) => [low / 1.2, high * 1.2] };
      }
      const last = row === section.rows.at(-1);
      makeChart(grid, { ...chart, x_label: last ? chart.x_label : "" }, table(chart), options);
    });
  }
}

for (const section of JSON.parse(document.getElementById("charts").textContent)) {
  drawSection(section, document.getElementById(section.name.startsWith("fault") ? "faults" : "sections"));
}
