"use strict";

// Names from the model only ever go in as text nodes.
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  node.append(...children);
  return node;
}

const byId = (id) => document.getElementById(id);
const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const sum = (items, value) => items.reduce((total, item) => total + (value(item) || 0), 0);
const largest = (items, value) => items.reduce((most, item) => Math.max(most, value(item) || 0), 0);

function scaled(value, units) {
  let unit = 0;
  for (; value >= 999.5 && unit + 1 < units.length; ++unit) value /= 1000;
  return `${Number(value.toPrecision(3))} ${units[unit]}`;
}

const bytesText = (bytes) => scaled(bytes || 0, ["B", "kB", "MB", "GB"]);
const timeText = (seconds) => scaled(seconds * 1e6, ["\u00b5s", "ms", "s"]);
const flopsText = (flops) => scaled(flops, ["FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP"]);
const shareText = (share) => `${(100 * share).toFixed(1)}%`;
const chip = (precision) => (precision ? html("span", { class: `chip ${precision}` }, precision) : "");

// What steps are ranked and coloured by: time where it was measured, and otherwise arithmetic.
function costsOf(steps) {
  const isTimed = steps.some((step) => step.seconds !== undefined);
  const of = (step) => (isTimed ? step.seconds : step.flops) || 0;
  const total = sum(steps, of);
  return { isTimed, of, total, text: isTimed ? timeText : flopsText, share: (x) => x / (total || 1) };
}

function stepsText(count) {
  return count === 1 ? "1 step" : `${count} steps`;
}
