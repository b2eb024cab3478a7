// The chart that the scope and the report share: a titled card around a uPlot that fills it.
"use strict";

function element(tag, parent, className = "", text = "") {
  const made = parent.appendChild(document.createElement(tag));
  made.className = className;
  made.textContent = text;
  return made;
}

function figure(value, digits = 4) {
  if (!Number.isFinite(value)) return "–";
  const size = Math.abs(value);
  if (size && (size < 1e-5 || size >= 1e7)) return value.toExponential(1);
  return String(size >= 10 ** digits ? Math.round(value) : Number(value.toPrecision(digits)));
}

const themeColour = (name) => () => getComputedStyle(document.body).getPropertyValue(name);

function axisOptions(logarithmic, more) {
  // As many digits as tell neighbouring ticks apart.
  const linear = (plot, ticks, axis, space, step) =>
    ticks.map((tick) => figure(tick, Math.min(15, 3 + Math.ceil(Math.log10(1 + Math.abs(tick) / step)))));
  return {
    font: "11px system-ui, sans-serif",
    stroke: themeColour("--muted"),
    grid: { stroke: themeColour("--line"), width: 1 },
    ticks: { show: false },
    gap: 4,
    values: logarithmic ? (plot, ticks) => ticks.map((tick) => (tick === null ? "" : figure(tick))) : linear,
    ...more,
  };
}

function seriesOptions({ colour, style }) {
  const dotted = style === "dots" || style === "joined dots";
  return {
    stroke: style === "wide" ? `${colour}b0` : colour,
    width: { wide: 3.5, solid: 1.25 }[style] ?? 1.5,
    dash: style === "dashed" ? [6, 4] : [],
    points: { show: dotted, size: 5, width: 0, fill: colour },
    pxAlign: false,
    ...(style === "dots" && { paths: () => null }),
    ...(style === "bars" && { paths: uPlot.paths.stepped({ align: 1 }), fill: `${colour}55` }),
  };
}

// Lines with their own x values are joined, which leaves each undefined at the others' points.
function nearestDefined(plot, series, index) {
  const values = plot.data[series];
  for (let away = 0; away < values.length; away++) {
    if (values[index - away] !== undefined) return index - away;
    if (values[index + away] !== undefined) return index + away;
  }
  return index;
}

// `chart` is {title, x_label, y_label, lines: [{label, colour, style}], log_x, log_y}.
function makeChart(parent, chart, data, { scales = {}, cursor = {}, hooks = {} } = {}) {
  const card = element("div", parent, "card chart");
  const header = element("header", card);
  element("small", element("h3", header, "", chart.title), "", chart.y_label);
  const readouts = chart.lines.map((line) => {
    const key = element("span", header, "key");
    if (chart.lines.length > 1) {
      const dash = line.style === "dashed" ? "dotted" : "solid";
      Object.assign(element("i", key).style, { borderTopColor: line.colour, borderTopStyle: dash });
      key.append(line.label);
    }
    return element("output", key);
  });
  const showValues = (plot) =>
    readouts.forEach((readout, line) => {
      const index = plot.cursor.idxs[line + 1];
      readout.textContent = Number.isInteger(index) ? figure(plot.data[line + 1][index]) : "";
    });
  const frame = element("div", card, "plot");
  const label = chart.x_label && { label: chart.x_label, labelFont: "11px system-ui, sans-serif", labelSize: 14 };
  const plot = new uPlot(
    {
      width: frame.clientWidth,
      height: frame.clientHeight,
      padding: [8, 12, 0, 0],
      legend: { show: false },
      cursor: { y: false, dataIdx: nearestDefined, ...cursor },
      scales: {
        x: { time: false, distr: chart.log_x ? 3 : 1, ...scales.x },
        y: { distr: chart.log_y ? 3 : 1, ...scales.y },
      },
      axes: [axisOptions(chart.log_x, { size: 22, ...label }), axisOptions(chart.log_y, { size: 56, space: 24 })],
      series: [{}, ...chart.lines.map(seriesOptions)],
      hooks: { setCursor: [showValues], ...hooks },
    },
    data,
    frame,
  );
  new ResizeObserver(() => plot.setSize({ width: frame.clientWidth, height: frame.clientHeight })).observe(frame);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => plot.redraw(false));
  return plot;
}
