// The figures above the graph, and the choice of plan.

const SLOWEST_COUNT = 10;
const report = JSON.parse(byId("report").textContent);

function showTiles(plan, costs) {
  const hostCalls = plan.steps.filter((step) => step.kernel === "host_call").length;
  const tiles = [
    [costs.isTimed ? timeText(costs.total) : "not timed", "a call, step by step"],
    [flopsText(sum(plan.steps, (step) => step.flops)), "arithmetic"],
    [plan.steps.length, hostCalls ? `steps, ${hostCalls} in PyTorch` : "steps, all in Ingot"],
    [bytesText(plan.weight_bytes), "weights"],
    [bytesText(plan.arena_bytes), "arena"],
    [bytesText(plan.state_bytes), "state"],
    [bytesText(report.file_bytes), "file"],
  ];
  byId("tiles").replaceChildren(
    ...tiles.map(([value, name]) => html("div", {}, html("b", {}, value), name)));
}

function showNotes(plan) {
  const methods = (report.methods || []).filter((method) => method.name === plan.name);
  const fallbacks = methods.flatMap((method) => method.fallbacks || []).map((each) =>
    `${[each.operator, each.module, each.source].filter(Boolean).join(", ")}: ${each.reason}`);
  const notes = new Set([...fallbacks, ...(report.warnings || [])]);
  byId("notes").replaceChildren(...[...notes].map((note) => html("li", {}, note)));
}

function costCells(costs, cost) {
  const figures = [costs.text(cost), shareText(costs.share(cost))];
  return figures.map((figure) => html("td", { class: "number" }, figure));
}

function showSlowest(steps, costs, graph) {
  const order = [...steps.keys()].sort((a, b) => costs.of(steps[b]) - costs.of(steps[a]));
  byId("slowest-title").textContent = costs.isTimed ? "Slowest steps" : "Most arithmetic";
  byId("slowest").replaceChildren(...order.slice(0, SLOWEST_COUNT).map((index) => {
    const step = steps[index];
    return html("tr", { click: () => graph.reveal(index), title: `${step.label}\n${step.module}` },
      html("td", {}, step.label), html("td", { class: "faint" }, step.module),
      ...costCells(costs, costs.of(step)));
  }));
}

function showArena(steps, graph) {
  const peak = largest(steps, (step) => step.live_bytes);
  const picture = svg("svg", { viewBox: `0 0 ${steps.length} 1`, preserveAspectRatio: "none" });
  steps.forEach((step, index) => {
    const height = (0.95 * (step.live_bytes || 0)) / (peak || 1);
    const bar = { x: index, y: 1 - height, width: 1, height, click: () => graph.reveal(index) };
    picture.append(svg("rect", bar, svg("title", {}, `${bytesText(step.live_bytes)}: ${step.module}`)));
  });
  const caption = `Bytes in use at each step; the most is ${bytesText(peak)}.`;
  byId("arena").replaceChildren(picture, html("div", { class: "faint" }, caption));
}

function showPrecisions(steps, costs) {
  const precisions = [...new Set(steps.map((step) => step.precision).filter(Boolean))];
  byId("precisions").replaceChildren(...precisions.map((precision) => {
    const members = steps.filter((step) => step.precision === precision);
    return html("tr", {}, html("td", {}, chip(precision)), html("td", {}, stepsText(members.length)),
      ...costCells(costs, sum(members, costs.of)));
  }));
}

function show(plan) {
  const costs = costsOf(plan.steps);
  const graph = new Graph(plan.steps, costs);
  showTiles(plan, costs);
  showNotes(plan);
  showSlowest(plan.steps, costs, graph);
  showArena(plan.steps, graph);
  showPrecisions(plan.steps, costs);
  byId("scale").textContent = costs.isTimed ? "More time" : "More arithmetic";
  byId("fold").onchange = byId("filter").oninput = () => graph.draw();
  graph.draw();
}

const plans = (report.engines || []).flatMap((engine) =>
  engine.methods.map((plan) => ({ ...plan, target: engine.target })));
document.title = byId("title").textContent = report.title;
byId("plan").append(...plans.map((plan) => html("option", {}, `${plan.name} on ${plan.target}`)));
byId("plan").selectedIndex = Math.max(0, plans.findIndex((plan) => costsOf(plan.steps).isTimed));
byId("plan").onchange = () => show(plans[byId("plan").selectedIndex]);
if (plans.length > 0) byId("plan").onchange();
