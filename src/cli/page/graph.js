// The steps in order, one a row, with the data's paths drawn in lanes beside them.

const ROW_HEIGHT = 24;
const LANE_WIDTH = 10;
const LANE_LIMIT = 16;
const LONGEST_BLOCK = 120;
const SHORTEST_FOLD = 6;

// Finds runs of a repeated block, such as a transformer's layers. The first of each stays in view.
function findFolds(steps) {
  const likeness = steps.map((step) =>
    [step.kernel, step.precision, step.result, (step.module || "").replace(/\d+/g, "")].join());
  const folds = [];
  for (let start = 0; start < steps.length; ++start) {
    let best = { count: 0 };
    for (let period = 1; period <= LONGEST_BLOCK; ++period) {
      let end = start + period;
      while (end < steps.length && likeness[end] === likeness[end - period]) ++end;
      const repeats = Math.floor((end - start) / period) - 1;
      const count = repeats * period;
      if (count > best.count) best = { first: start + period, count, period, repeats };
    }
    if (best.count < SHORTEST_FOLD) continue;
    folds.push(best);
    start = best.first + best.count - 1;
  }
  return folds;
}

// Each row holds the indices of its steps.
function findRows(steps, folds, query) {
  const rows = [];
  for (let index = 0; index < steps.length; ++index) {
    const step = steps[index];
    const fold = query ? undefined : folds.find((each) => each.first === index);
    if (fold) {
      rows.push({ fold, members: Array.from({ length: fold.count }, (_, i) => index + i) });
      index += fold.count - 1;
    } else if (`${step.label} ${step.module}`.toLowerCase().includes(query)) {
      rows.push({ members: [index] });
    }
  }
  return rows;
}

// A row's result keeps a lane until its last reader.
function drawEdges(steps, rows) {
  const rowOf = new Map(rows.flatMap((row, at) => row.members.map((index) => [index, at])));
  const sources = rows.map((row, at) => {
    const earlier = row.members.flatMap((index) => steps[index].after || []);
    return [...new Set(earlier.map((index) => rowOf.get(index)))].filter((from) => from < at);
  });
  const lastReader = rows.map((_, at) => at);
  sources.forEach((list, at) => list.forEach((from) => (lastReader[from] = at)));

  const busyUntil = [];
  const lanes = rows.map((_, at) => {
    const free = busyUntil.findIndex((until) => until <= at);
    const lane = free >= 0 ? free : Math.min(busyUntil.length, LANE_LIMIT - 1);
    busyUntil[lane] = Math.max(busyUntil[lane] || 0, lastReader[at]);
    return lane;
  });

  const x = (at) => LANE_WIDTH * (lanes[at] + 1);
  const y = (at) => ROW_HEIGHT * (at + 0.5);
  const width = LANE_WIDTH * (busyUntil.length + 1);
  const picture = svg("svg", { width, height: ROW_HEIGHT * rows.length });
  sources.forEach((list, at) => {
    for (const from of list) {
      const turn = `Q${x(from)},${y(at)} ${x(at)},${y(at)}`;
      picture.append(svg("path", { d: `M${x(from)},${y(from)} V${y(at) - 12} ${turn}` }));
    }
  });
  rows.forEach((row, at) => {
    const isTorch = row.members.some((index) => steps[index].kernel === "host_call");
    picture.append(svg("circle", { cx: x(at), cy: y(at), r: 4, class: isTorch ? "torch" : "" }));
  });
  return { picture, width };
}

class Graph {
  constructor(steps, costs) {
    this.steps = steps;
    this.costs = costs;
    this.folds = findFolds(steps);
    this.highest = largest(steps, costs.of) || 1;
  }

  draw() {
    const folds = byId("fold").checked ? this.folds : [];
    const rows = findRows(this.steps, folds, byId("filter").value.toLowerCase());
    const { picture, width } = drawEdges(this.steps, rows);
    const names = ["", "", "Step", "Modules", "Precision", "Result"];
    const figures = this.costs.isTimed ? ["Time", "Share", "GFLOP/s"] : ["Work", "Share", ""];
    const heading = html("div", { class: "row heading" },
      ...names.map((name) => html("span", {}, name)),
      ...figures.map((name) => html("span", { class: "number" }, name)));
    byId("graph").style.setProperty("--lanes", `${width}px`);
    byId("graph").replaceChildren(heading, picture);
    for (const row of rows) byId("graph").append(row.fold ? this.foldRow(row) : this.stepRow(row));
  }

  // Unfolds as much as it takes.
  reveal(index) {
    this.folds = this.folds.filter((fold) => index < fold.first || index >= fold.first + fold.count);
    byId("filter").value = "";
    this.draw();
    byId(`step-${index}`).classList.add("chosen");
    byId(`step-${index}`).scrollIntoView({ block: "center" });
  }

  stepRow({ members: [index] }) {
    const step = this.steps[index];
    const heat = (0.45 * this.costs.of(step)) / this.highest;
    const attributes = {
      id: `step-${index}`,
      class: step.kernel === "host_call" ? "row torch" : "row",
      style: `background: rgba(var(--heat), ${heat})`,
      title: [step.label, step.module, step.source, step.result].filter(Boolean).join("\n"),
    };
    const cells = [step.label || step.kernel, step.module, chip(step.precision), step.result];
    return this.row(attributes, index, cells, [step]);
  }

  foldRow({ fold, members }) {
    const steps = members.map((index) => this.steps[index]);
    const modules = steps.map((step) => step.module).filter(Boolean);
    const text = `The ${fold.period} above, ${fold.repeats} more times: click to unfold`;
    const span = modules.length ? `\u2026 to ${modules.at(-1)}` : "";
    const attributes = { class: "row folded", click: () => this.reveal(fold.first) };
    return this.row(attributes, "", [text, span, "", ""], steps);
  }

  row(attributes, number, cells, steps) {
    const cost = sum(steps, this.costs.of);
    const rate = this.costs.isTimed && cost > 0 ? sum(steps, (step) => step.flops) / cost / 1e9 : 0;
    const figures = [this.costs.text(cost), shareText(this.costs.share(cost)), Math.round(rate) || ""];
    return html("div", attributes, html("span", {}), html("span", { class: "number faint" }, number),
      ...cells.map((cell) => html("span", {}, cell || "")),
      ...figures.map((figure) => html("span", { class: "number" }, figure)));
  }
}
