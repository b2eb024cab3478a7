// The chart that the scope and the report share: a titled card around a uPlot that fills it.
"use strict";

function element(tag, parent, className = "", text = "") {
  const made = parent.appendChild(document.createElement(tag));
  made.className = className;
  made.textContent = text;
  return made;
}

function figure(value, digits = 4, exponentBelow = 1e-4) {
  if (!Number.isFinite(value)) return "–";
  const size = Math.abs(value);
  const rounded = Number(value.toPrecision(digits));
  if (size && (size < exponentBelow || size >= 1e9)) return rounded.toExponential();
  return String(size >= 10 ** digits ? Math.round(value) : rounded);
}

const DARK = matchMedia("(prefers-color-scheme: dark)");
const visible = (colour) => (DARK.matches && { "#0072b2": "#3fa9ef", "#009e73": "#1fc99a" }[colour]) || colour;
const themeColours = new Map(); // Asking the browser on every frame would force a layout.
const themeColour = (name) => () => {
  const key = name + DARK.matches;
  if (!themeColours.has(key)) themeColours.set(key, getComputedStyle(document.body).getPropertyValue(name));
  return themeColours.get(key);
};

function logarithmicTicks(plot, axis, least, most) {
  const [first, last] = [Math.floor(Math.log10(least)), Math.log10(most)];
  const pixelsADecade = (axis ? plot.height : plot.width / 2) / (last - Math.log10(least));
  const ticks = [];
  for (let decade = first; decade <= last; decade += Math.ceil(20 / pixelsADecade)) {
    for (const digit of pixelsADecade > 75 ? [1, 2, 5] : [1]) ticks.push(digit * 10 ** decade);
  }
  return ticks.filter((tick) => tick >= least && tick <= most);
}

// uPlot would show a signal that is all zero from 0 to 100.
const padded = (plot, least, most) => (least || most ? uPlot.rangeNum(least, most, 0.1, true) : [-1, 1]);

function axisOptions(logarithmic, more) {
  // As many digits as tell neighbouring ticks apart, and one notation for them all.
  const digits = (tick, step) => Math.min(15, 3 + Math.ceil(Math.log10(1 + Math.abs(tick) / step)));
  const linear = (plot, ticks, axis, space, step) =>
    ticks.map((tick) => figure(tick, digits(tick, step), step < 1e-4 ? 1e-3 : 0));
  return {
    font: "11px system-ui, sans-serif",
    stroke: themeColour("--muted"),
    grid: { stroke: themeColour("--line"), width: 1 },
    ticks: { show: false },
    gap: 4,
    values: logarithmic ? (plot, ticks) => ticks.map((tick) => figure(tick)) : linear,
    ...(logarithmic && { splits: logarithmicTicks, filter: (plot, ticks) => ticks }),
    ...more,
  };
}

function seriesOptions({ colour, style }) {
  const dotted = style === "dots" || style === "joined dots";
  return {
    stroke: () => visible(colour) + (style === "wide" ? "90" : ""),
    width: { wide: 3.5, solid: 1.25 }[style] ?? 1.5,
    dash: style === "dashed" ? [6, 4] : [],
    points: { show: dotted, size: 5, width: 0, fill: () => visible(colour) },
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
  const keys = element("span", header, "keys");
  const frame = element("div", card, "plot");
  const readout = element("output", frame);
  for (const line of chart.lines.length > 1 ? chart.lines : []) {
    const key = element("span", keys);
    const borderTopStyle = line.style === "dashed" ? "dotted" : "solid";
    Object.assign(element("i", key).style, { borderTopColor: visible(line.colour), borderTopStyle });
    key.append(line.label);
  }
  const showValues = ({ cursor: { idx, idxs }, data: [xs, ...ys] }) => {
    const values = chart.lines.map((line, at) => `${line.label} ${figure(ys[at][idxs[at + 1]])}`);
    readout.textContent = Number.isInteger(idx) ? `at ${figure(xs[idx], 6)}: ${values.join(", ")}` : "";
  };
  const label = chart.x_label && { label: chart.x_label, labelFont: "11px system-ui, sans-serif", labelSize: 14 };
  const plot = new uPlot(
    {
      width: frame.clientWidth,
      height: frame.clientHeight,
      padding: [8, 18, 0, 0],
      legend: { show: false },
      cursor: { y: false, dataIdx: nearestDefined, ...cursor },
      scales: {
        x: { time: false, distr: chart.log_x ? 3 : 1, ...scales.x },
        y: { ...(chart.log_y ? { distr: 3 } : { range: padded }), ...scales.y },
      },
      axes: [axisOptions(chart.log_x, { size: 22, ...label }), axisOptions(chart.log_y, { size: 56, space: 24 })],
      series: [{}, ...chart.lines.map(seriesOptions)],
      hooks: { setCursor: [showValues], ...hooks },
    },
    data,
    frame,
  );
  new ResizeObserver(() => plot.setSize({ width: frame.clientWidth, height: frame.clientHeight })).observe(frame);
  DARK.addEventListener("change", () => plot.redraw(false));
  return plot;
}
