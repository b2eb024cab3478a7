// The chart that the scope and the report share: a titled card around a uPlot that fills it.
"use strict";

// A point is read off only if the pointer is on its line, or this many pixels from it.
const REACH = 16;
// Tells uPlot to widen a line's gap over the points that only other lines have.
const WIDEN_GAPS = 2;
const isBlocks = (line) => line.style === "ranges" || line.style === "bars";

function seriesOptions({ colour, style, tick_style }) {
  style = style === "ranges" ? tick_style : style;
  return {
    stroke: () => visible(colour) + (style === "wide" ? "90" : ""),
    // Without a graphics card, a noisy line is drawn several times faster if it is one pixel wide.
    width: { wide: 3.5, solid: 1 }[style] ?? 1.5,
    dash: style === "dashed" ? [6 * uPlot.pxRatio, 4 * uPlot.pxRatio] : [],
    points: { show: false },
    pxAlign: false,
  };
}

// The first of a line's points that shows between two values, and the one after the last.
function pointsWithin(line, from, to) {
  const [starts, ends] = isBlocks(line) ? line.stretches : [line.curve[0], line.curve[0]];
  const end = firstAtOrAfter(starts, to);
  return [firstAtOrAfter(ends, from), end + (starts[end] === to)];
}

// `spec` is a Chart of report/chart.py. `view` has the `charts` that share a horizontal axis, gives their
// `window()`, and can `show(from, to)` another or `reset()` it. The `peers` share a vertical scale.
class Chart {
  peers = [this];
  pointer = null; // Where along the horizontal axis values are read.

  constructor(parent, spec, view) {
    Object.assign(this, { spec, view, lines: spec.lines, card: element("div", parent, "card chart") });
    view.charts.push(this);
    const header = element("header", this.card);
    element("small", element("h3", header, "", spec.title), "", spec.y_label);
    this.keys = element("span", header, "keys");
    for (const line of spec.lines.length > 1 ? spec.lines : []) {
      const key = element("span", this.keys);
      const borderTopStyle = (line.tick_style === "dashed" || line.style === "dashed") ? "dotted" : "solid";
      Object.assign(element("i", key).style, { borderTopColor: visible(line.colour), borderTopStyle });
      key.append(line.label);
    }
    this.frame = element("div", this.card, "plot");
    const label = spec.x_label && !spec.stacked && { label: spec.x_label, labelFont: AXIS_FONT, labelSize: 16 };
    const options = {
      width: this.frame.clientWidth,
      height: this.frame.clientHeight,
      padding: [8, 24, 0, 0],
      legend: { show: false },
      cursor: { show: false },
      scales: {
        x: { time: false, distr: spec.log_x ? 3 : 1, range: () => view.window() },
        y: { distr: spec.log_y ? 3 : 1, range: () => this.#verticalRange() },
      },
      axes: [axisOptions(spec.log_x, { size: 22, space: 64, ...label }), axisOptions(spec.log_y, { size: labelRoom, space: 24 })],
      series: [{}, ...spec.lines.map(seriesOptions)],
      hooks: { draw: [() => this.#drawExtras()] },
    };
    this.plot = new uPlot(options, this.#table(), this.frame);
    this.readout = element("output", this.frame);
    this.hairline = element("i", this.plot.over, "hairline");
    this.hairline.hidden = true;
    addGestures(this);
    new ResizeObserver(() => this.fit()).observe(this.frame);
    DARK.addEventListener("change", () => this.draw());
  }

  fit() {
    const [width, height] = [this.frame.clientWidth, this.frame.clientHeight];
    if (width !== this.plot.width || height !== this.plot.height) this.plot.setSize({ width, height });
  }

  // After `lines` or the view's window have changed.
  draw() {
    this.plot.setData(this.#table());
  }

  // uPlot draws the lines, and needs some horizontal values even if there are none.
  #table() {
    const stroked = (line) => line.curve[0].length && !isBlocks(line) && line.style !== "dots";
    const tables = this.lines.map((line) => (stroked(line) ? line.curve : [this.view.window(), [null, null]]));
    return tables.length ? uPlot.join(tables, tables.map(() => [0, WIDEN_GAPS])) : [this.view.window()];
  }

  #verticalRange() {
    let [least, most] = [this.spec.from_zero ? 0 : Infinity, -Infinity];
    const take = (value) => {
      if (value !== null && value < least) least = value;
      if (value !== null && value > most) most = value;
    };
    for (const line of this.peers.flatMap((chart) => chart.lines)) {
      let [first, end] = pointsWithin(line, ...this.view.window());
      if (end - first < 10 && !isBlocks(line)) [first, end] = [Math.max(first - 1, 0), end + 1]; // Where it heads.
      for (const values of [line.curve[1], ...(line.bounds ?? [])]) values.slice(first, end).forEach(take);
    }
    for (const level of this.spec.levels ?? []) take(level.value);
    if (!(least <= most)) return this.spec.log_y ? [1, 10] : [-1, 1];
    return this.spec.log_y ? [least / 1.6, most * 1.6] : padded(least, most);
  }

  #drawExtras() {
    const { ctx: pen, bbox: box } = this.plot;
    const across = (value) => this.plot.valToPos(value, "x", true);
    const up = (value) => this.plot.valToPos(value, "y", true);
    const canvas = { pen, box, across, up, size: uPlot.pxRatio };
    pen.save();
    pen.beginPath();
    pen.rect(box.left, box.top, box.width, box.height);
    pen.clip();
    pen.setLineDash([]);
    pen.font = AXIS_FONT.replace("11", 11 * uPlot.pxRatio);
    for (const line of this.lines) {
      (isBlocks(line) ? drawBlocks : drawPoints)(canvas, line, ...pointsWithin(line, ...this.view.window()));
    }
    drawMarks(canvas, this.spec);
    drawLevels(canvas, this.spec);
    pen.restore();
    this.read(this.pointer);
  }

  // The index of the point that `line` has at `x`, or null.
  pointAt(line, x) {
    const [[xs, ys], pixel] = [line.curve, (value) => this.plot.valToPos(value, "x")];
    const [starts, ends] = isBlocks(line) ? line.stretches : [xs, xs];
    const away = (at) => (at in xs ? Math.max(pixel(starts[at]) - pixel(x), pixel(x) - pixel(ends[at]), 0) : Infinity);
    const after = firstAtOrAfter(ends, x);
    const nearest = away(after - 1) < away(after) ? after - 1 : after;
    const joined = !isBlocks(line) && line.style !== "dots" && ys[after - 1] != null && ys[after] != null;
    return ys[nearest] != null && (joined || away(nearest) <= (line.style === "bars" ? 0 : REACH)) ? nearest : null;
  }

  // Show each line's own point nearest to `x`, with the place or the stretch that it is for. Null shows none.
  read(x) {
    const [from, to] = this.view.window();
    this.pointer = x !== null && from <= x && x <= to ? x : null;
    const { min, max } = this.plot.scales.y;
    const unit = /\((.*)\)$/.exec(this.spec.x_label)?.[1] ?? "";
    const places = new Map();
    let snapped = x;
    for (const line of this.pointer === null ? [] : this.lines) {
      const at = this.pointAt(line, x);
      if (at === null) continue;
      // Enough digits to tell neighbouring pixels apart, however far from zero. A report's ticks come rounded.
      const fine = (value, span) => figure(value, Math.min(4 + Math.max(Math.ceil(Math.log10(Math.abs(value) / span)), 0), 15));
      const value = (y) => (line.field && this.spec.rounded ? figure(y, 15, 1e-6) : fine(y, max - min));
      const place = (along) => (unit === "s" ? figure(Number(along.toFixed(4)), 15) : fine(along, to - from));
      const where = line.stretches?.map((ends) => place(ends[at])).join(" to ") ?? place(line.curve[0][at]);
      const bounds = line.bounds?.map((ends) => value(ends[at])).join(" to ");
      const text = line.style === "ranges" ? bounds : value(line.curve[1][at]) + (bounds ? ` (${bounds})` : "");
      places.set(where, [...(places.get(where) ?? []), `${line.label} ${text}`]);
      if (!line.stretches) snapped = line.curve[0][at];
    }
    const told = [...places].map(([where, values]) => `${`${where} ${unit}`.trim()}: ${values.join(", ")}`);
    if (this.readout.textContent !== told.join("; ")) this.readout.textContent = told.join("; ");
    this.hairline.hidden = this.pointer === null;
    this.hairline.style.left = `${this.plot.valToPos(places.size === 1 ? snapped : x, "x")}px`;
  }
}

// The view of charts whose data stand still: at first all of it, and never more.
class StillView {
  charts = [];
  zoomed = null;

  constructor(whole, narrowest = (whole[1] - whole[0]) / 1e4) {
    Object.assign(this, { whole, narrowest });
  }

  window() {
    return this.zoomed ?? this.whole;
  }

  show(from, to) {
    const [least, most] = this.whole;
    const span = Math.max(to - from, this.narrowest);
    const start = Math.max(Math.min((from + to - span) / 2, most - span), least);
    this.zoomed = span < most - least ? [start, start + span] : null;
    this.redraw();
  }

  reset() {
    this.show(...this.whole);
  }

  redraw() {
    for (const chart of this.charts) chart.draw();
  }
}
